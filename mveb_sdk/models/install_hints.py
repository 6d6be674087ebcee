"""The command that installs a missing adapter from wherever the core came from."""

import json
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from shlex import quote
from urllib.parse import urlparse

from mveb_sdk.plugins.registry import registry

_BRIDGES = {"mteb": "mveb-adapter-mteb"}


def official_adapters() -> dict[str, list[str]]:
    """Distribution to the names of its models."""
    return dict(json.loads(files(__package__).joinpath("official_adapters.json").read_bytes()))


def adapter_for(model: str) -> str | None:
    prefix, colon, _ = model.partition(":")
    if colon:
        return _BRIDGES.get(prefix)
    return next((name for name, models in official_adapters().items() if model in models), None)


def missing_adapters() -> list[str]:
    """A sentence for each official adapter that is not installed."""
    missing = official_adapters().keys() - {plugin.distribution for plugin in registry().plugins.values()}
    return [f"{adapter} is not installed: {install_command(adapter)}" for adapter in sorted(missing)]


def install_command(adapter: str) -> str:
    # Never the bare name: on a package index it is nobody's, or a stranger's.
    folder = f"adapters/{adapter.removeprefix('mveb-adapter-')}"
    origin = json.loads(distribution("mveb-sdk").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}#subdirectory={folder}"
        return f"pip install {quote(url)}"  # older pips refuse `name @ git+file:///...`
    if origin.get("url", "").startswith("file:"):
        from urllib.request import url2pathname

        core = Path(url2pathname(urlparse(origin["url"]).path))
        wheels = sorted(core.parent.glob(f"{adapter.replace('-', '_')}-*.whl"))
        if nearby := [path for path in (core / folder, *wheels) if path.exists()]:
            return f"pip install {quote(str(nearby[0]))}"
    return f"pip install ./{folder}  (in a clone of mveb-sdk)"
