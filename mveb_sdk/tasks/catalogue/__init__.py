"""The built-in tasks and benchmarks, read from the YAML files beside this module."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import MappingProxyType

from pydantic import TypeAdapter

from mveb_sdk.tasks.catalogue.task_file import read_task_file
from mveb_sdk.tasks.catalogue.yaml_text import read_yaml
from mveb_sdk.tasks.task import Benchmark, Task

__all__ = ["catalogue", "catalogue_benchmarks", "read_task_file"]

_FOLDER = Path(__file__).parent


@cache
def catalogue() -> Mapping[str, Task]:
    paths = sorted(_FOLDER.glob("sources/*.yaml"))
    return MappingProxyType({t.name: replace(t, suite=None) for path in paths for t in read_task_file(path)})


@cache
def catalogue_benchmarks() -> tuple[Benchmark, ...]:
    return TypeAdapter(tuple[Benchmark, ...]).validate_python(read_yaml(_FOLDER / "benchmarks.yaml"))
