"""Which files of a folder are a clip's frames, and in what order."""

import re
from collections import Counter
from pathlib import Path

_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif", ".ppm", ".pgm")
_NUMBER = re.compile(r"([0-9]+)")


def frame_files(folder: Path) -> list[Path]:
    """The images that are not hidden, with `2.jpg` before `10.jpg`."""
    files = [file for file in folder.iterdir() if file.suffix.lower() in _SUFFIXES and file.name[0] != "."]
    return sorted(files, key=lambda file: (_natural(file.name), file.name))


def _natural(name: str) -> list[str | int]:
    return [int(part) if odd % 2 else part.casefold() for odd, part in enumerate(_NUMBER.split(name))]


def mixed_series(files: list[Path]) -> list[str]:
    """The patterns of the names, if a numbered series lies among other images, as beside optical flow."""
    patterns = Counter(_NUMBER.sub("#", file.stem.casefold()) for file in files)
    return list(patterns) if 1 < len(patterns) < len(files) else []
