"""Writes commands.md from the program's own help. Run it with `make docs`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from inspect import cleandoc
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from textwrap import indent
from typing import Any, NamedTuple

from typer import Context
from typer.main import get_command

from mveb_sdk.cli.main import build_app

PAGE = Path(__file__).with_name("commands.md")
CHOICES = re.compile(r"[\w-]+(?:\|[\w-]+)+")
OPENING = """# Commands

This page is made from the program's `--help`. Results go to standard output, and messages to standard error.
What a model prints is a message. Redirected results are UTF-8, unless `PYTHONIOENCODING` says otherwise.
An option given twice adds up or is refused. An address such as `s3://…` is refused in place of a path.
Long work shows a progress bar on a terminal. In a log, it prints a line of progress every 30 seconds instead.
A command exits with 0 if it did all its work, with 1 if a part failed, and with 2 for a wrong call."""


def commands(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each command with the words that call it."""
    for name, command in sorted(group.commands.items()):
        is_group = hasattr(command, "commands")
        if not is_group or command.invoke_without_command:
            yield prefix + name, command
        if is_group:
            yield from commands(command, f"{name} ")


class Row(NamedTuple):
    """One parameter of a command, with its line in a table."""

    name: str
    line: str


def rows(command: Any) -> Iterator[tuple[str, Row]]:
    """Yield each parameter's group in the help, which is empty for a common one, and its row."""
    for parameter in command.params:
        if parameter.hidden:
            continue
        is_option = parameter.param_type_name == "option"
        name = parameter.opts[0] if is_option else parameter.metavar or parameter.name.upper()
        usage = name
        if is_option:
            shown, _ = parameter.get_help_record(Context(command))
            value = parameter.metavar or "".join(CHOICES.findall(shown))
            usage = " ".join(filter(None, ["/".join([*parameter.opts, *parameter.secondary_opts]), value]))
        has_default = parameter.default not in (None, "") and not isinstance(parameter.default, bool)
        default = f" The default is `{parameter.default}`." if has_default else ""
        usage = usage.replace("|", ", ")  # a bar would end the cell
        yield parameter.rich_help_panel or "", Row(name, f"| `{usage}` | {parameter.help}{default} |")


def table(listed: Iterable[Row]) -> str:
    """Return a Markdown table of these rows, or no text if there are none."""
    lines = [row.line for row in listed]
    return "\n".join(["| Option | Meaning |", "|---|---|", *lines]) if lines else ""


def page() -> str:
    """Return the page. An option that several commands take is described once."""
    found = dict(commands(get_command(build_app())))
    of_evaluate = {row for _, row in rows(found["evaluate"])}
    counts = Counter(row for command in found.values() for _, row in rows(command) if row not in of_evaluate)
    # Where an option has several meanings, only the commonest is shared.
    shared = {row.name: row for row, count in reversed(counts.most_common()) if count > 1}
    elsewhere = {
        "[options of `evaluate`](#evaluate)": of_evaluate,
        "[shared options](#shared-options)": set(shared.values()),
    }

    parts = [OPENING]
    for title, command in found.items():
        description, _, listing = cleandoc(command.help).partition("\b\n")
        parts += [f"## {title}", description.strip(), indent(listing, "    ")]
        if title == "evaluate":
            for panel, members in groupby(rows(command), key=itemgetter(0)):
                parts += [panel and f"### {panel}", table(row for _, row in members)]
            continue
        taken = [row for _, row in rows(command)]
        parts.append(table(row for row in taken if not any(row in each for each in elsewhere.values())))
        for link, described in elsewhere.items():
            if names := [f"`{row.name}`" for row in taken if row in described]:
                parts.append(f"It takes these {link}: {', '.join(names)}.")
    parts += ["## Shared options", table(sorted(shared.values()))]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
