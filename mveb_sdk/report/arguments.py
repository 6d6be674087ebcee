"""The check of what a caller gives to `Results` and `write_report`."""

from pathlib import Path

from pydantic import NonNegativeInt

from mveb_sdk.encoders.spec import Schema


class Arguments(Schema):
    """Every argument that is validated, so that the error for a wrong one can name it."""

    folders: tuple[Path, ...] = ()
    published: str | Path | None = None
    benchmark: str | None = None
    tasks: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    metric: str | None = None
    metrics: tuple[str, ...] = ()
    name: str = ""
    model: str | None = None
    all_steps: bool = False
    by: str | None = None
    path: Path = Path()
    output: Path = Path()
    mistakes: NonNegativeInt = 0
    show_outside: bool = False
    title: str = ""
