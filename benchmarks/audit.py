"""`mveb-sdk audit`: planted cuts and swapped labels among the real clips, and how its time grows."""

import csv
import random
import tempfile
from pathlib import Path
from typing import Any

import av

from benchmarks.harness import KINETICS, MODEL, MSRVTT
from benchmarks.near_copies import FOLDERS, cpu_seconds, videos_in
from mveb_sdk.audit.run import audit
from mveb_sdk.files import default_cache_dir
from tests.support.clips import moving_frames, write_clip
from tests.support.copies import reencode

SCRATCH = default_cache_dir() / "benchmark-audit"
# The shares of the original at which a cut starts and ends, its filters and its quality.
CUTS = (
    (0.23, 1.0, "scale=160:-2", "28"),
    (0.0, 0.61, "scale=192:108,pad=192:144:0:18", "26"),
    (0.31, 0.77, "fps=12,scale=-2:144", "32"),
    (0.12, 0.68, "fps=25,scale=160:120,pad=214:120:27:0", "30"),
)


def planted_cuts() -> Path:
    """One of each Kinetics and MSR-VTT clip, under the same stem, made once."""
    folder = SCRATCH / "cuts"
    folder.mkdir(parents=True, exist_ok=True)
    for number, original in enumerate(videos_in(KINETICS) + videos_in(MSRVTT)):
        start, end, filters, quality = CUTS[number % len(CUTS)]
        if not (path := folder / f"{original.path.stem}.mp4").exists():
            with av.open(str(original.path)) as container:
                seconds = (container.duration or 0) / av.time_base
            trim = f"trim=start={start * seconds}:end={end * seconds},setpts=PTS-STARTPTS"
            reencode(original.path, SCRATCH / "draft.mp4", f"{trim},{filters}", crf=quality).rename(path)
    return folder


def cuts_found(scratch: Path) -> dict[str, Any]:
    cuts = videos_in(planted_cuts())
    with (scratch / "metadata.csv").open("w", newline="") as file:
        clips = [*cuts, *(clip for folder in FOLDERS for clip in videos_in(folder))]
        csv.writer(file).writerows([["file_name"], *([clip.path] for clip in clips)])
    reading = {"allow_paths": [SCRATCH, *FOLDERS]}
    findings = audit(scratch, scratch / "audit", reading=reading, most_shown=0).findings
    is_true = [len({clip.source.path.stem for clip in finding.clips}) == 1 for finding in findings]
    return {"planted": len(cuts), "found": sum(is_true), "false_pairs": is_true.count(False)}


def swapped_labels_found(scratch: Path, seed: int, count: int = 12) -> dict[str, int]:
    with (KINETICS / "metadata.csv").open(newline="") as file:
        labels = {row["file_name"]: row["label"] for row in csv.DictReader(file)}
    generator, classes = random.Random(seed), set(labels.values())
    swapped = {
        name: generator.choice(sorted(classes - {labels[name]}))
        for name in generator.sample(list(labels), count)
    }
    with (scratch / "swapped.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("file_name", "label"), *(labels | swapped).items()])
    reading = {"metadata": scratch / "swapped.csv", "sound": False}
    suspects = audit(KINETICS, scratch / "audit", model=MODEL, reading=reading, most_shown=0).of_kind("label")
    found = sum(finding.clips[0].name in swapped for finding in suspects[:15])
    return {"swapped": count, "among_first_15": found, "suspects": len(suspects)}


def seconds_for(scratch: Path, count: int) -> float:
    """Of a whole audit without a cache, on tiny clips of which one in 50 overlaps the one before."""
    folder = SCRATCH / f"{count}-clips"
    for number in range(count):
        if not (path := folder / f"{number}.mp4").exists():
            is_cut = number % 50 == 1
            frames = moving_frames(12, 32, 32, number - is_cut)[2 * is_cut :][:10]
            write_clip(path, frames, 4, options={"preset": "ultrafast"})
    return cpu_seconds(lambda: audit(folder, scratch / "audit", most_shown=0, workers=0, cache=False))


def measure() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        figures = {
            "cuts": cuts_found(scratch),
            "swapped_labels": [swapped_labels_found(scratch, seed) for seed in range(5)],
            "clean_labels": swapped_labels_found(scratch, 0, 0),
        }
        few, many = (seconds_for(scratch, count) for count in (2000, 20_000))
    return figures | {"seconds": {2000: few, 20_000: many}, "ratio": many / few}
