"""`mveb-sdk embed`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from mveb_sdk.cli.options import (
    MODEL,
    Keywords,
    option,
    reading_options,
    require_folders,
    running_options,
    with_groups,
)
from mveb_sdk.cli.output import JsonFlag, print_json, say
from mveb_sdk.encoders import DType, ProtocolName
from mveb_sdk.errors import UsageError

_WHAT = "What to embed"


@with_groups(reading=reading_options, running=running_options)
def command(
    model: Annotated[str, option(MODEL, "A name, Hub id, folder, file.py:Name or server.")],
    data: Annotated[list[Path] | None, option(_WHAT, "A folder of clips. It needs no labels.")] = None,
    benchmark: Annotated[list[str] | None, option(_WHAT, "Such as starter.")] = None,
    task: Annotated[list[str] | None, option(_WHAT, "A task's name, or a task file.")] = None,
    text: Annotated[list[str] | None, option(_WHAT, "A search query.")] = None,
    output: Annotated[Path, typer.Option(help="The Parquet file.")] = Path("vectors.parquet"),
    checkpoint: Annotated[str | None, option(MODEL, "Fine-tuned weights: a folder or hub id.")] = None,
    protocol: Annotated[ProtocolName, option(MODEL, "paper is what published results used.")] = "own",
    frames: Annotated[int | None, option(MODEL, "Default: the model's count.")] = None,
    audio_seconds: Annotated[float | None, option(MODEL, "The most sound that a clip gives.")] = None,
    outputs: Annotated[str | None, option(MODEL, "One named output. Default: the main one.")] = None,
    display_aspect: Annotated[bool, option(MODEL, "Stretch non-square pixels.", "--display-aspect")] = False,
    decoder: Annotated[str, option(MODEL, "pyav, decord, or a plugin's.")] = "pyav",
    dtype: Annotated[DType | None, option(MODEL, "Default: the model's.")] = None,
    skip_bad: Annotated[bool, option(_WHAT, "Leave bad files out.", "--skip-bad")] = False,
    as_json: JsonFlag = False,
    *,
    reading: Keywords,
    running: Keywords,
) -> None:
    """Write a model's vectors to Parquet, for an index or for `evaluate --model FILE`."""
    from mveb_sdk.runner.export import export_vectors

    if not (data or benchmark or task or text):
        raise UsageError("Say what to embed: --data, --benchmark, --task or --text.")
    require_folders(data, reading)
    logging.getLogger("mveb_sdk").setLevel("INFO")
    export = export_vectors(
        model,
        data or [],
        output,
        tasks=[*(benchmark or ()), *(task or ())],
        texts=text or (),
        frames=frames,
        reading=reading,
        checkpoint=checkpoint,
        protocol=protocol,
        display_aspect=display_aspect,
        decoder=decoder,
        dtype=dtype,
        skip_bad=skip_bad,
        outputs=outputs or (),
        audio_seconds=() if audio_seconds is None else audio_seconds,
        **running,
    )
    if export.bad_files:
        say("\n  ".join([f"Bad files ({len(export.bad_files)}; left out):", *export.bad_files]), "yellow")
    say(f"Inputs encoded: {export.encoded}. From the cache: {export.reused}.")
    say(f"Vectors: {export.rows}, in {export.path}")
    if as_json:
        counts = {key: getattr(export, key) for key in ("rows", "encoded", "reused", "bad_files")}
        print_json({"model": export.spec.name, "file": str(export.path), **counts})
