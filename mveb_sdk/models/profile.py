"""What a loaded model costs whatever the task: its size, and the time of one text query."""

import platform
import re
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from mveb_sdk.encoders import Context, Encoder, Parts
from mveb_sdk.encoders.dispatch import as_matrix, pick_output
from mveb_sdk.models.identity import made_up_input
from mveb_sdk.models.live.borrowing import Call, torch_modules
from mveb_sdk.wording import counted

_QUERIES, _MOST_SECONDS = 5, 1.0
_WORTH_REPEATING = 0.005
_AS_QUERY = Context("query", counterpart=frozenset({"video"}))


class Profile(BaseModel, frozen=True):
    hardware: str
    parameters: int | None = None
    query_seconds: float | None = None


class Profiler:
    """Its `call` times the text that a model is given as it loads, if any."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._times: list[float] = []

    def call(self, encoder: Encoder, items: Sequence[Parts], context: Context) -> Any:
        started = time.perf_counter()
        returned = self._call(encoder, items, context)
        if items[0].text:
            as_matrix(pick_output(returned, encoder.spec), 1, encoder.spec)  # waits for the device
            self._times.append(time.perf_counter() - started)
        return returned

    def profile(self, encoder: Encoder, device: str) -> Profile:
        weights = {id(each): each for module in torch_modules([encoder]) for each in module.parameters(False)}
        parameters = None
        with suppress(ValueError):  # a lazy layer that has not run has no size
            parameters = sum(each.numel() for each in weights.values()) or None
        if "text" in encoder.spec.modalities and (weights or sum(self._times) > _WORTH_REPEATING):
            self._repeat(encoder)
        quickest = min(self._times, default=None)
        return Profile(hardware=hardware_of(device), parameters=parameters, query_seconds=quickest)

    def _repeat(self, encoder: Encoder) -> None:
        """The first call warms up, and workers may be starting."""
        query = [made_up_input("text", encoder.spec.sampling)]
        context = _AS_QUERY.without(encoder.spec.ignores)
        with suppress(Exception):  # the tasks' own inputs decide whether the model works
            while len(self._times) < _QUERIES and sum(self._times[1:]) < _MOST_SECONDS:
                self.call(encoder, query, context)


def hardware_of(device: str) -> str:
    """Such as `NVIDIA H100 80GB HBM3`, or `AMD EPYC, 2 cores`."""
    from joblib import cpu_count

    if device.startswith("cuda"):
        return str(sys.modules["torch"].cuda.get_device_name(device))
    return (
        f"{_processor()}, {counted(cpu_count(), 'core')}" if device == "cpu" else f"{_processor()}, {device}"
    )


@cache
def _processor() -> str:
    with suppress(OSError):
        if named := re.search(r"^model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return named[1]
    return platform.processor() or platform.machine()
