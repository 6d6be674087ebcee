"""The manual's links lead somewhere, and its reference is complete."""

import re
import runpy

import pytest

from mveb_sdk.external.server_client import ServerOptions
from mveb_sdk.external.vector_file import COLUMNS
from mveb_sdk.results.record import Cost, Record
from support.environments import ROOT, working_tree_files
from support.manual import blocks, page

FILES = [ROOT / name for name in working_tree_files()]
PAGES = [path for path in FILES if path.suffix == ".md"]


def prose(path):
    return re.sub(r"^```.*?^```$", "", path.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def leads_somewhere(folder, link):
    name, _, anchor = link.partition("#")
    target = folder / name
    if not (target.exists() and anchor):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", prose(target), flags=re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    links = [
        (path, path.name + link if link.startswith("#") else link)
        for path in PAGES
        for link in re.findall(r"\]\((?!https:)([^)\s]+)\)", prose(path))
    ]
    assert len(links) > 50
    assert [(path, link) for path, link in links if not leads_somewhere(path.parent, link)] == []


def test_every_page_that_the_code_names_exists():
    named = {
        (path, link)
        for path in FILES
        if path.suffix in (".py", ".md", ".yaml", ".html", ".jinja")
        for link in re.findall(r"docs/[\w/-]+\.md", path.read_text(encoding="utf-8"))
    }
    assert named
    assert {(path, link) for path, link in named if not (ROOT / link).exists()} == set()


def test_the_readme_links_every_page():
    """The reference is one step further, behind the Python page."""
    links = prose(ROOT / "README.md") + page("python.md").replace("(reference/", "(docs/reference/")
    names = [path.relative_to(ROOT).as_posix() for path in PAGES if ROOT / "docs" in path.parents]
    assert [name for name in names if f"({name})" not in links] == []


def test_the_page_of_commands_is_the_programs_help():
    written = runpy.run_path(ROOT / "docs" / "write_commands.py")["page"]()
    assert page("commands.md") == written, "Run `make docs`."


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("formats.md", [*Record.model_fields, *Cost.model_fields, *COLUMNS]),
        ("models.md", list(ServerOptions.model_fields)),
    ],
)
def test_the_reference_names_every_key(name, keys):
    assert [key for key in keys if not re.search(f"`{key}[`=]", page(name))] == []


def test_the_python_examples_run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(code for _, _, code in blocks(page("python.md"))), {})
    printed = capsys.readouterr().out
    assert "'starter.classification.v': 0." in printed
    assert "'mveb/mean': 0." in printed
    assert (tmp_path / "report.html").exists()
