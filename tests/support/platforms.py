"""Marks for the tests that need what some platforms lack, and the reading of a suggested command."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import torch

IS_WINDOWS = sys.platform == "win32"
QUOTE = '"' if IS_WINDOWS else "'"
"""What a suggested command has around a word such as `numpy>=2`."""


def _needs(what, attempt):
    """A mark that skips unless `attempt` works on a file's path in a new folder."""
    with TemporaryDirectory() as folder:
        try:
            attempt(Path(folder, "file"))
        except (OSError, UnicodeError, AttributeError):
            return pytest.mark.skip(reason=f"this system has no {what}")
    return pytest.mark.skipif(False, reason="")


needs_pipes = _needs("named pipes among files", lambda path: os.mkfifo(path))
needs_links = _needs("symbolic links", lambda path: path.symlink_to("other"))
needs_case = _needs(
    "names that differ in case alone", lambda path: (path.mkdir(), path.with_name("FILE").mkdir())
)
needs_any_name = _needs("names of any bytes", lambda path: path.with_name(os.fsdecode(b"\xe9?")).touch())
needs_git = pytest.mark.skipif(not shutil.which("git") and not os.environ.get("CI"), reason="needs git")
needs_posix = pytest.mark.skipif(IS_WINDOWS, reason="needs a POSIX system")
needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this torch has no TorchScript"
)


def words_of(command):
    """The words of a command that the product suggests, as this system's shell reads them."""
    if not IS_WINDOWS:
        return shlex.split(command)
    quoted = r"\"([^\"]*)\"|'((?:[^']|'')*)'"
    words = re.findall(r"(?:\"[^\"]*\"|'[^']*'|\S)+", command)
    return [
        re.sub(quoted, lambda part: part[1] or (part[2] or "").replace("''", "'"), word) for word in words
    ]
