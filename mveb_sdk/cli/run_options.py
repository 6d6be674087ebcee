"""The options of every command that runs a model."""

from pathlib import Path
from typing import Annotated, Any

import typer

MODEL, SPEED = "Model", "Speed"


def option(panel: str, text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel)


TrustFlag = Annotated[bool, option(MODEL, "Run code from the model's repository.", "--trust-remote-code")]
DeviceOption = Annotated[str | None, option(SPEED, "Default: CUDA, else MPS, else the CPU.")]
BatchSizeOption = Annotated[int | None, option(SPEED, "Default: the model's.")]
WorkersOption = Annotated[int | None, option(SPEED, "Decoding processes. Default: one a core.")]
TimeoutOption = Annotated[float | None, option(SPEED, "Seconds a file may take to decode.")]
CacheFlag = Annotated[bool, option(SPEED, "Store vectors and reuse them.")]
CacheDirOption = Annotated[Path | None, option(SPEED, "Default: $MVEB_CACHE_DIR, else the user's.")]
CacheLimitOption = Annotated[float | None, option(SPEED, "The most that stored vectors take.")]
