"""The set-up that our HTML pages share. Users' text stays text in them."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.metadata import version
from importlib.resources.abc import Traversable

import jinja2
from markupsafe import Markup


def page_templates(package: str) -> jinja2.Environment:
    """Those in the package's `templates` folder."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["version"] = version("mveb-sdk")
    return environment


def inlined(styles: Sequence[Traversable], script: Traversable) -> dict[str, str]:
    """For a page that needs no other file, and whose security policy admits this script alone."""
    code = script.read_text(encoding="utf-8")
    return {
        "style": Markup("".join(each.read_text(encoding="utf-8") for each in styles)),
        "script": Markup(code),
        "script_hash": base64.b64encode(hashlib.sha256(code.encode()).digest()).decode(),
    }
