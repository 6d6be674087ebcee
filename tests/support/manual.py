"""The manual's pages, and the examples in them."""

import re

from support.environments import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(text):
    """Each fenced block as (language, path, code). A file's first line is a comment with its path."""
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```$", text, flags=re.MULTILINE | re.DOTALL):
        named = re.match(r"# (\S+)\n", code)
        yield language, named and named[1], code
