"""Which files a plugin's code reads, as Python's audit events tell it."""

import os
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

_CORE = f"{Path(__file__).parent.parent}{os.sep}"
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/", "/lib", "/run/")
_SITES = tuple(f"{folder}{os.sep}" for folder in (*site.getsitepackages(), site.getusersitepackages()))
_LIBRARIES = (_CORE, f"{sysconfig.get_path('stdlib')}{os.sep}", *_SITES, "<")
_EVENTS = frozenset({"open", "exec", "os.listdir", "os.scandir", "sqlite3.connect", "ctypes.dlopen"})
# Libraries open these in compiled code, which raises no event. So they count once they are named.
_NATIVE_SUFFIXES = (
    ".safetensors", ".onnx", ".pt", ".pth", ".ts", ".bin", ".h5", ".hdf5", ".gguf", ".model", ".engine",
    ".tflite", ".pb", ".parquet", "tokenizer.json",
)  # fmt: skip
_LONGEST_PATH = 1000

Stamps = dict[str, str | None]


def stamp(path: str | Path) -> str | None:
    """Changes whenever the file does, even if its size and modification time are put back."""
    try:
        status = os.stat(path)  # noqa: PTH116, as it runs for thousands of files
    except (OSError, ValueError):
        return None
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


@cache
def is_library(file: str) -> bool:
    """Part of Python, of this package, or of an installed one."""
    return file.startswith(_LIBRARIES)


@dataclass
class Reads:
    """Paths are as the code spelled them, each with its stamp at the time."""

    code: Stamps = field(default_factory=dict)
    files: Stamps = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)

    def name(self, value: object) -> None:
        """Takes note of a value that may be the path of weights, or of their folder."""
        if not isinstance(value, str | Path):
            return
        with suppress(OSError, ValueError, AttributeError):  # a path that is being built has no text yet
            if len(path := os.path.expanduser(value)) > _LONGEST_PATH:  # noqa: PTH111
                return
            if path.endswith(_NATIVE_SUFFIXES) and Path(path).is_file():
                self.files.setdefault(path, stamp(path))
            elif path.strip("./") and (Path(path) / "config.json").is_file():
                for file in Path(path).iterdir():
                    self.name(file if file.is_file() else None)


at_import: dict[str, Reads] = {}
"""By a module's file, its own stamp and what it read when it last ran, which a process does only once."""
_watches: list[tuple[Reads, set[int | None]]] = []


@cache
def start_listening() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS:
        with suppress(Exception):  # it would surface in the code that is being watched
            _note(event, arguments, sys._getframe(1))


def _note(event: str, arguments: tuple[Any, ...], caller: FrameType) -> None:
    if event == "exec":
        path = arguments[0].co_filename
        if is_library(path) or not (now := stamp(path)):
            return
        at_import[path] = Reads(code={path: now})
        for reads in _listeners(caller):
            reads.code[path] = now
        return
    path = os.fsdecode(arguments[0])
    if path.startswith(_SYSTEM) or caller.f_code.co_filename.startswith("<frozen importlib"):
        return
    if ".dist-info" in path or ".egg-info" in path:
        return
    for reads in _listeners(caller):
        if event in ("os.listdir", "os.scandir"):
            reads.folders.add(path)
        elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            reads.written.add(path)
        else:
            reads.files.setdefault(path, stamp(path))


def _listeners(caller: FrameType) -> list[Reads]:
    """The watches, and the modules being imported. What an installed one reads to start is its alone."""
    found: list[Reads] = []
    frame: FrameType | None = caller
    while frame and not (frame.f_code.co_filename.startswith(_CORE) and found):
        file, names = frame.f_code.co_filename, frame.f_globals
        if (
            frame.f_code.co_name == "<module>"
            and names.get("__file__") == file
            and names["__name__"] != "__main__"
        ):
            found.append(at_import.setdefault(file, Reads()))
            if is_library(file):
                return found
        frame = frame.f_back
    return found + [reads for reads, others in _watches if threading.get_ident() not in others]


@contextmanager
def watching(reads: Reads, closely: bool = False) -> Iterator[None]:
    """Notes what this thread reads, and any that it starts.

    `closely` also sees the paths that the plugin's code holds or passes on, and slows each Python call.
    """

    def on_call(frame: FrameType, event: str, _: Any) -> None:
        owner = frame.f_back if event == "call" else frame if event == "return" else None
        if owner and not is_library(owner.f_code.co_filename):
            for value in list(frame.f_locals.values()):
                reads.name(value)

    start_listening()
    others = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
    closely = closely and not sys.getprofile()
    _watches.append((reads, others))
    if closely:
        sys.setprofile(on_call)
    try:
        yield
    finally:
        if closely:
            sys.setprofile(None)
        _watches[:] = [watch for watch in _watches if watch[0] is not reads]
