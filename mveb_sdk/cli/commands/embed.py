"""`mveb-sdk embed`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from mveb_sdk.cli.options import (
    MODEL,
    SHIPPING,
    Keywords,
    option,
    reading_options,
    require_folders,
    running_options,
    size_options,
    with_groups,
)
from mveb_sdk.cli.output import JsonFlag, print_json, say
from mveb_sdk.encoders import DType, ProtocolName
from mveb_sdk.errors import UsageError

_WHAT = "What to embed"


@with_groups(size=size_options, reading=reading_options, running=running_options)
def command(
    model: Annotated[str, option(MODEL, "Embed with this model.")],
    data: Annotated[
        list[Path] | None, option(_WHAT, "Read this folder of clips, which needs no labels.")
    ] = None,
    benchmark: Annotated[
        list[str] | None, option(_WHAT, "Use this benchmark, such as mveb or starter.")
    ] = None,
    task: Annotated[list[str] | None, option(_WHAT, "Use this task or task file.")] = None,
    text: Annotated[list[str] | None, option(_WHAT, "Also embed this search query.")] = None,
    output: Annotated[Path, typer.Option(help="Write this Parquet file.")] = Path("vectors.parquet"),
    checkpoint: Annotated[
        str | None, option(MODEL, "Load fine-tuned weights from a path or a Hub id.")
    ] = None,
    protocol: Annotated[ProtocolName, option(MODEL, "Read the clips as this protocol does.")] = "own",
    frames: Annotated[int | None, option(MODEL, "Sample this many frames.")] = None,
    audio_seconds: Annotated[float | None, option(MODEL, "Keep this many seconds of sound.")] = None,
    outputs: Annotated[str | None, option(MODEL, "Write this output in place of the main one.")] = None,
    display_aspect: Annotated[bool, option(MODEL, "Stretch non-square pixels.", "--display-aspect")] = False,
    decoder: Annotated[str, option(MODEL, "Decode with pyav, decord or a plugin's decoder.")] = "pyav",
    dtype: Annotated[DType | None, option(MODEL, "Load the model in this precision.")] = None,
    center: Annotated[
        bool, option(SHIPPING, "Centre the text queries, and store the mean for new ones.", "--center")
    ] = False,
    skip_bad: Annotated[bool, option(_WHAT, "Leave bad files out.", "--skip-bad")] = False,
    as_json: JsonFlag = False,
    *,
    size: Keywords,
    reading: Keywords,
    running: Keywords,
) -> None:
    """Write a model's vectors to Parquet, for an index or for `evaluate --model FILE`."""
    from mveb_sdk.external.export import export_vectors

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
        reading={**reading, "skip_bad": skip_bad},
        checkpoint=checkpoint,
        protocol=protocol,
        display_aspect=display_aspect,
        decoder=decoder,
        dtype=dtype,
        skip_bad=skip_bad,
        outputs=outputs,
        audio_seconds=audio_seconds,
        center=center,
        **size,
        **running,
    )
    if export.bad_files:
        say("\n  ".join([f"Bad files ({len(export.bad_files)}; left out):", *export.bad_files]), "yellow")
    say(f"Inputs encoded: {export.encoded}. From the cache: {export.reused}.")
    say(f"Vectors: {export.rows}, in {export.path}")
    if as_json:
        counts = {key: getattr(export, key) for key in ("rows", "encoded", "reused", "bad_files")}
        print_json({"model": export.spec.name, "file": str(export.path), **counts})
