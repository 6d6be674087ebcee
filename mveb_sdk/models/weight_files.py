"""Telling a file of weights by its first bytes, without torch, and naming one set of weights in it."""

from pathlib import Path
from typing import Literal

WEIGHT_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt")
AVERAGED_SETS = ("state_dict_ema", "model_ema")
"""The keys of averaged weights, which timm's loader prefers to the raw ones beside them."""
ZIP_START = b"PK\x03\x04"
_TORCH_MAGIC = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")
_PICKLE_BYTES = 4 << 20


def first_bytes(file: Path, count: int = 512) -> bytes:
    """Return the start of a file, or nothing if it is not a readable file."""
    try:
        if file.is_file():
            with file.open("rb") as opened:
                return opened.read(count)
    except OSError:
        pass
    return b""


def weights_format(file: Path) -> Literal["safetensors", "torch"] | None:
    """Return the format that a file starts in, or `None` if neither safetensors nor `torch.save` wrote it.

    Parameters
    ----------
    file
        The file. Only its first bytes count, and not its name. A missing or unreadable file gives `None`.
    """
    start = first_bytes(file)
    # A header's length in eight bytes, and then the header, which is JSON.
    if start[4:9] == b"\0\0\0\0{":
        return "safetensors"
    is_archive = start.startswith(ZIP_START) and b"/data.pkl" in start
    is_from_before_archives = start.startswith(b"\x80") and _TORCH_MAGIC in start[:32]
    return "torch" if is_archive or is_from_before_archives else None


def may_hold_weights(file: Path) -> bool:
    """Return whether a file starts as weights do, or is named like them.

    The name counts too, since a file may be half written, or in a format that only its adapter reads.
    """
    return file.suffix in WEIGHT_SUFFIXES or weights_format(file) is not None


def names_averaged_weights(file: Path) -> bool:
    """Return whether a torch file has a key of `AVERAGED_SETS`. Its keys come before its tensors' bytes."""
    start = first_bytes(file, _PICKLE_BYTES) if weights_format(file) == "torch" else b""
    return any(name.encode() in start for name in AVERAGED_SETS)


def split_weight_set(checkpoint: str | Path) -> tuple[str, str | None]:
    """Split `PATH#NAME` into the path and the name of one set of weights, which is `None` if there is none.

    A path that exists is never split, and neither is one whose `#` is in the name of a parent folder.
    """
    text = str(checkpoint)
    path, _, name = text.rpartition("#")
    if not path or not name or Path(name).name != name or Path(text).expanduser().exists():
        return text, None
    return path, name


def local_path(checkpoint: str | Path) -> Path:
    """Return the path that a checkpoint would have on this machine, without any `#NAME`."""
    return Path(split_weight_set(checkpoint)[0]).expanduser()
