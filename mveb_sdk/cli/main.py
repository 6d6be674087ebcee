"""The `mveb-sdk` program."""

import logging
import pkgutil
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

from mveb_sdk.cli import commands
from mveb_sdk.cli.output import MessageHandler, say
from mveb_sdk.errors import MvebError


def _show_version(wanted: bool) -> None:
    if wanted:
        print(version("mveb-sdk"))
        raise typer.Exit


def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Evaluate video embedding models on MVEB and on your own clips."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_options, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    for module in pkgutil.iter_modules(commands.__path__):
        command = import_module(f"{commands.__name__}.{module.name}").command
        name = module.name.replace("_", "-")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Exits with 2 for a wrong call. A command that did only part of its work exits with 1 itself."""
    logger, handler = logging.getLogger("mveb_sdk"), MessageHandler()
    logger.addHandler(handler)
    try:
        build_app()(arguments, prog_name="mveb-sdk")
    except MvebError as error:
        say(f"Error: {error}", style="red")
        sys.exit(2)
    finally:
        logger.removeHandler(handler)
