"""`mveb-sdk adapters`."""

from mveb_sdk.cli.output import JsonFlag, print_json, print_table, say
from mveb_sdk.plugins.registry import registry


def command(as_json: JsonFlag = False) -> None:
    """List the installed plugins, with the reason for any that failed."""
    from mveb_sdk.models.recognition import missing_adapters

    models = registry().models()
    plugins = sorted(registry().plugins.values(), key=lambda plugin: plugin.distribution)
    listed = [(p, sorted(name for name, model in models.items() if model.plugin is p)) for p in plugins]
    if as_json:
        print_json(
            [
                {"name": p.distribution, "version": p.version, "models": own, "error": p.error}
                for p, own in listed
            ]
        )
        return
    rows = [[p.distribution, p.version, len(own), p.error or "ok"] for p, own in listed]
    print_table(["Adapter", "Version", "Models", "State"], rows)
    for sentence in missing_adapters():
        say(sentence)
