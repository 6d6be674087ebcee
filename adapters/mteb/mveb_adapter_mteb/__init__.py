"""`mteb:NAME`: a model of mteb's registry, run by mteb's own wrapper."""

from mveb_sdk import ModelEntry, hookimpl

PREFIX = "mteb:"


@hookimpl
def mveb_resolve(name: str) -> ModelEntry | None:
    if not name.startswith(PREFIX):
        return None
    from mveb_adapter_mteb.declaration import entry_for  # importing mteb takes seconds

    return entry_for(name)
