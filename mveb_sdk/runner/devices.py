"""Each rank keeps to its own GPU: merely allocating on another takes memory from that one's rank."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from mveb_sdk.errors import UsageError
from mveb_sdk.models.model import pick_device


def check_devices(devices: Sequence[str]) -> None:
    """The first is this process's own."""
    for rank, device in enumerate(devices):
        if rank == 0 or (index := _gpu_index(device)) is None:
            with as_current_device(device):
                pick_device(device)
        elif index >= (count := _gpu_count()):
            raise UsageError(f"The device {device!r} cannot be used: this machine has {count} GPUs.")


def as_current_device(device: str | None) -> AbstractContextManager[object]:
    """Libraries put their streams and workspaces on the current GPU, wherever the model is."""
    if (index := _gpu_index(device)) is None or index >= _gpu_count():
        return nullcontext()
    import torch

    return torch.cuda.device(index)


def _gpu_index(device: str | None) -> int | None:
    kind, _, index = (device or "").partition(":")
    return int(index) if kind == "cuda" and index.isdecimal() else None


def _gpu_count() -> int:
    import torch

    return torch.cuda.device_count()
