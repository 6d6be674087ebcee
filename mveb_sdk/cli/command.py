"""What every command does: it checks its options as typed, and keeps standard output for its result."""

from collections import Counter
from inspect import signature
from pathlib import Path
from typing import Any, get_args

from typer.core import TyperCommand

from mveb_sdk.cli.options import PANELS
from mveb_sdk.cli.output import only_results_on_stdout
from mveb_sdk.encoders.spec import one_or_several
from mveb_sdk.errors import UsageError
from mveb_sdk.files import local_path


class Command(TyperCommand):
    """A command that drops no option without a word, and prints nothing but its result to standard output."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        places = {panel: place for place, panel in enumerate(PANELS)}
        self.params.sort(key=lambda parameter: places.get(getattr(parameter, "rich_help_panel", ""), -1))

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Return the words of the usage line, without the empty brackets of a hidden argument."""
        return [piece for piece in super().collect_usage_pieces(ctx) if piece != "[]..."]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse as usual, but refuse a second value where one is taken, and an address for a path."""
        values, _, given = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(given).items():
            is_switch = getattr(parameter, "is_flag", False) and not parameter.secondary_opts
            if count > 1 and not (parameter.multiple or is_switch):
                names = " or ".join([*parameter.opts, *parameter.secondary_opts])
                raise UsageError(f"{names} is given {count} times, but takes one value. Give it once.")
            if self._takes_paths(parameter.name or ""):
                for value in one_or_several(values.get(parameter.name or "") or ()):
                    local_path(str(value))
        return super().parse_args(ctx, args)

    def _takes_paths(self, name: str) -> bool:
        """Say whether the command's function declares this parameter as a `Path`, or as a list of them."""
        declared = signature(self.callback).parameters.get(name) if self.callback else None
        return bool(declared and _holds_path(declared.annotation))

    def invoke(self, ctx: Any) -> Any:
        """Run the command, with whatever else is printed going to standard error."""
        with only_results_on_stdout():
            return super().invoke(ctx)


def _holds_path(annotation: Any) -> bool:
    """Say whether a type is `Path`, or is made of it."""
    return annotation is Path or any(map(_holds_path, get_args(annotation)))
