"""What a loaded model costs whatever the task: its size, and the time of one text query."""

import platform
import re
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from mveb_sdk.encoders import Context, Encoder
from mveb_sdk.encoders.dispatch import as_matrix, pick_output
from mveb_sdk.models.identity import made_up_input
from mveb_sdk.models.live.borrowing import Call, torch_modules
from mveb_sdk.wording import counted

_QUERIES, _MOST_SECONDS = 5, 1.0
_AS_QUERY = Context("query", counterpart=frozenset({"video"}))


class Profile(BaseModel, frozen=True):
    hardware: str
    parameters: int | None = None
    query_seconds: float | None = None


def measure_profile(encoder: Encoder, device: str, call: Call) -> Profile:
    weights = {id(each): each for module in torch_modules([encoder]) for each in module.parameters(False)}
    parameters = None
    with suppress(ValueError):  # a lazy layer that has not run has no size
        parameters = sum(each.numel() for each in weights.values()) or None
    return Profile(
        hardware=hardware_of(device), parameters=parameters, query_seconds=_query_seconds(encoder, call)
    )


def _query_seconds(encoder: Encoder, call: Call) -> float | None:
    """The best of a few, since the first warms up and workers may be starting."""
    spec, times = encoder.spec, list[float]()
    query, context = [made_up_input("text", spec.sampling)], _AS_QUERY.without(spec.ignores)
    with suppress(Exception):  # the tasks' own inputs decide whether the model works
        while "text" in spec.modalities and len(times) < _QUERIES and sum(times[1:]) < _MOST_SECONDS:
            started = time.perf_counter()
            as_matrix(pick_output(call(encoder, query, context), spec), 1, spec)
            times.append(time.perf_counter() - started)
    return min(times, default=None)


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
