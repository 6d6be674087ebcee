"""The set-up that our HTML pages share. Users' text stays text in them."""

from importlib.metadata import version

import jinja2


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
