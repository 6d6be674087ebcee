"""MkDocs hooks that lay the site out as the repository is, so that one link works in both."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parent.parent
_PUBLISHED = ("*.md", "docs/**/*.md", "docs/*.css", "adapters/*/README.md", "examples/*/README.md")
_LINK = re.compile(r"\]\((?!https:|#)([^)#\s]+)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Return the theme's files and the repository's pages, with each other file that a page links to."""
    paths = {path for pattern in _PUBLISHED for path in ROOT.glob(pattern)}
    for page in [path for path in paths if path.suffix == ".md"]:
        linked = ((page.parent / link).resolve() for link in _LINK.findall(page.read_text(encoding="utf-8")))
        paths |= {path for path in linked if path.is_file()}
    of_theme = [file for file in files if file.src_dir != config.docs_dir]
    names = sorted(path.relative_to(ROOT).as_posix() for path in paths)
    return Files([*of_theme, *(File(name, str(ROOT), config.site_dir, False) for name in names)])
