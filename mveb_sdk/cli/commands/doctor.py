"""`mveb-sdk doctor`."""

import platform
import shutil
import tempfile
from importlib.metadata import distributions
from pathlib import Path
from typing import Annotated, Any

import typer

from mveb_sdk.cli.commands.cache import CacheDir
from mveb_sdk.cli.output import JsonFlag, print_json, print_table, say
from mveb_sdk.encoders import Sampling
from mveb_sdk.errors import UsageError

_PACKAGES = ("mveb-sdk", "av", "numpy", "scikit-learn", "torch", "transformers")
_LEAST_COSINE = 0.999


def command(
    model: Annotated[str | None, typer.Option(help="Time this model too. It downloads if absent.")] = None,
    benchmark: Annotated[str, typer.Option(help="Estimate this benchmark's time.")] = "MVEB",
    device: Annotated[
        str | None, typer.Option(help="Run on this device. The default is CUDA, MPS or the CPU.")
    ] = None,
    clip: Annotated[Path | None, typer.Option(help="Time this file in place of a synthetic one.")] = None,
    link_mbit: Annotated[float, typer.Option(min=0.1, help="Assume this download speed, in Mbit/s.")] = 1000,
    cache_dir: CacheDir = None,
    as_json: JsonFlag = False,
) -> None:
    """Check a new machine, and estimate a benchmark's time on it. Exits with 1 if something is wrong."""
    found = _examine(model, benchmark, device, clip, link_mbit, cache_dir)
    if as_json:
        print_json(found)
    else:
        print_table(["What", "Found"], _rows(found, link_mbit))
    for fault in found["faults"]:
        say(fault, style="red")
    if found["faults"]:
        raise typer.Exit(1)


def _examine(
    model: str | None,
    benchmark: str,
    device: str | None,
    clip: Path | None,
    link_mbit: float,
    cache_dir: Path | None,
) -> dict[str, Any]:
    from mveb_sdk import doctor as measures
    from mveb_sdk.doctor import forecast
    from mveb_sdk.files import default_cache_dir
    from mveb_sdk.lookup import get_model
    from mveb_sdk.models.model import pick_device
    from mveb_sdk.runner.settings import Settings
    from mveb_sdk.tasks.lookup import get_tasks

    tasks, chosen, device = get_tasks(benchmark), model and get_model(model), pick_device(device)
    if chosen and "video" not in chosen.spec.modalities:
        raise UsageError(f"{model} takes no video, so it cannot be timed on a clip.")
    tasks = [task for task in tasks if not (chosen and task.skip_reason(chosen.spec))]
    folder, workers = (cache_dir or default_cache_dir()).expanduser(), Settings().worker_count
    written = measures.written_bytes_per_second(folder)
    with tempfile.TemporaryDirectory() as scratch:
        if not clip:
            clip = Path(scratch, "sample.mp4")
            measures.write_sample(clip)
        sampling = chosen.spec.sampling if chosen else Sampling(num_frames=8)
        decoded = measures.decoded_per_second(clip, sampling, workers)
        embedded = (
            measures.embedded_per_second(chosen.load(device, None, False), clip, device) if chosen else None
        )
    cosine = None if device == "cpu" else measures.cosine_to_cpu(device)
    expected, free = forecast(tasks, link_mbit, decoded, embedded), shutil.disk_usage(folder).free
    faults = []
    if cosine is not None and not cosine >= _LEAST_COSINE:
        faults.append(f"{device} gives other vectors than the CPU. Update its driver, or use --device cpu.")
    return {
        "versions": {"python": platform.python_version()}
        | {each.name: each.version for name in _PACKAGES for each in distributions(name=name)},
        "device": device,
        "cosine_to_cpu": cosine,
        "cache_dir": str(folder),
        "free_bytes": free,
        "written_bytes_per_second": written,
        "workers": workers,
        "decoded_per_second": decoded,
        "embedded_per_second": embedded,
        "benchmark": {"name": benchmark, **vars(expected), "bottleneck": expected.bottleneck},
        "faults": faults,
    }


def _rows(found: dict[str, Any], link_mbit: float) -> list[tuple[str, str]]:
    plan, cosine, embedded = found["benchmark"], found["cosine_to_cpu"], found["embedded_per_second"]
    minutes = {stage: f"{seconds / 60:,.0f} min" for stage, seconds in plan["seconds"].items()}
    disk = f"{found['free_bytes'] / 1e9:,.0f} GB free, {found['written_bytes_per_second'] / 1e6:,.0f} MB/s"
    too_large = ", more than is free" if plan["bytes"] > found["free_bytes"] else ""
    rows = [
        ("Versions", ", ".join(f"{name} {version}" for name, version in found["versions"].items())),
        (
            "Device",
            found["device"] + ("" if cosine is None else f", cosine {cosine:.6f} to the CPU's vectors"),
        ),
        ("Disk", f"{found['cache_dir']}: {disk}"),
        ("Decoding", f"{found['decoded_per_second']:.1f} clips a second on {found['workers']} workers"),
        ("Model", f"{embedded:.1f} clips a second" if embedded else "not timed; give --model"),
    ]
    if not plan["clips"]:
        return [*rows, (plan["name"], "its size is unknown, so there is no estimate")]
    return [
        *rows,
        (plan["name"], f"{plan['clips']:,} clips, about {plan['bytes'] / 1e9:,.0f} GB{too_large}"),
        ("Each stage", f"{', '.join(map(' '.join, minutes.items()))} (with a link of {link_mbit:g} Mbit/s)"),
        ("Estimate", f"{minutes[plan['bottleneck']]} or more, limited by the {plan['bottleneck']}"),
    ]
