"""The checkpoints that a training run leaves: their steps, and whether they are whole."""

import glob
import hashlib
import json
import logging
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mveb_sdk.errors import UsageError
from mveb_sdk.models.checkpoints import WEIGHT_SUFFIXES

logger = logging.getLogger(__name__)

# In order of trust: Lightning's names hold an epoch and a step.
_WORDS = ("(?:global[-_]?)?steps?|iter(?:ation)?s?", "checkpoint|ckpt|chkpt", "epoch")
_STEPS = [re.compile(rf"(?<![a-z])(?:{word})[-_=. ]?(\d+)(k?)(?![a-z\d])", re.I) for word in _WORDS]
_STEPS.append(re.compile(r"^(\d+)(k?)$"))
_SAYS_NOTHING = re.compile(r"checkpoints?|ckpts?|out(puts?)?|saves?|weights|models?", re.I)
_TEMPORARY = re.compile(r"^(tmp[-_]|\.)|[-_.](tmp|partial|incomplete)$", re.I)
_WEIGHTS = {*WEIGHT_SUFFIXES, ".npy", ".npz"}
_TRAINING_STATE = ("optimizer", "scheduler", "scaler", "rng_state", "training_args")


class SavedStep(NamedTuple):
    step: int | None
    name: str
    """Of the training run."""
    training_run: str
    """A digest of where its folders lie, since two runs may have one name."""


def saved_step(checkpoint: str | Path) -> SavedStep:
    """From its name or, as in `checkpoint-500/merged`, from that of its parent."""
    path = Path(os.path.abspath(Path(checkpoint).expanduser()))  # noqa: PTH100  # a link's own name counts
    step, folder, stem = None, path, ""
    for candidate in (path, path.parent):
        own = candidate.stem if candidate.suffix in WEIGHT_SUFFIXES else candidate.name
        matches = [match for pattern in _STEPS if (match := pattern.search(own))]
        if matches:
            step = int(matches[0][1]) * (1000 if matches[0][2] else 1)
            folder, stem = candidate, candidate.name[: min(match.start() for match in matches)]
            break
    stem = stem.strip("-_. ")
    if _SAYS_NOTHING.fullmatch(stem):
        stem = ""
    home = folder.parent.parent if _SAYS_NOTHING.fullmatch(folder.parent.name) else folder.parent
    inside = "" if folder == path else path.name
    place = os.fsencode(f"{folder.parent.resolve()}\0{stem}\0{inside}")
    name = "-".join(filter(None, (home.name, stem, inside))) or "run"
    return SavedStep(step, f"local/{name}", hashlib.sha256(place).hexdigest()[:16])


def is_pattern(checkpoint: str | Path) -> bool:
    return glob.has_magic(str(checkpoint)) and not Path(checkpoint).expanduser().exists()


def saved_steps(checkpoints: Sequence[str | Path]) -> dict[str | Path, int | None]:
    """Patterns expanded, without what is half written, and each training run in order of step."""
    found: dict[object, str | Path] = {}
    for checkpoint in (each for given in checkpoints for each in _expanded(given)):
        path = Path(checkpoint).expanduser()
        found.setdefault(path.absolute() if path.exists() else checkpoint, checkpoint)
    saved = {path: saved_step(path) for path in found if isinstance(path, Path)}
    kinds = {path: _kinds_of_files(path) for path in saved}
    by_run: dict[object, list[tuple[str | Path, int | None]]] = {}
    for key, checkpoint in found.items():
        if not isinstance(key, Path) or (own := saved[key]).step is None:
            by_run[key] = [(checkpoint, None)]
            continue
        alike = [path for path in saved if saved[path].training_run == own.training_run]
        usual = set().union(*(kinds[path] for path in alike if path.is_dir() == key.is_dir()))
        if flaw := next(_flaws(key, usual - kinds[key]), None):
            logger.warning("Skipped %s, which is half written: %s.", checkpoint, flaw)
        else:
            by_run.setdefault(own.training_run, []).append((checkpoint, own.step))
    if not by_run:
        raise UsageError("None of these checkpoints is whole yet.")
    return dict(pair for steps in by_run.values() for pair in sorted(steps, key=lambda pair: pair[1] or 0))


def _expanded(checkpoint: str | Path) -> list[str | Path]:
    if not is_pattern(checkpoint):
        return [checkpoint]
    matches = sorted(glob.glob(str(Path(checkpoint).expanduser())))  # noqa: PTH207
    others = [match for match in matches if not _may_be_checkpoint(Path(match))]
    if others:
        logger.warning("Files left out, since they hold no weights: %d, such as %s.", len(others), others[0])
    if len(others) == len(matches):
        raise UsageError(f"No folder or file of weights matches {checkpoint}.")
    return [match for match in matches if match not in others]


def _may_be_checkpoint(path: Path) -> bool:
    return path.is_dir() or (path.suffix in WEIGHT_SUFFIXES and not path.name.startswith(_TRAINING_STATE))


def _model_files(checkpoint: Path) -> list[Path]:
    files = (path for path in [checkpoint, *sorted(checkpoint.rglob("[!.]*"))] if path.is_file())
    return [path for path in files if not path.name.startswith(_TRAINING_STATE)]


def _kinds_of_files(checkpoint: Path) -> set[str]:
    files = _model_files(checkpoint)
    configs = {path.name for path in files if path.name.endswith("config.json")}
    return configs | {"weights" for path in files if path.suffix in _WEIGHTS}


def _flaws(checkpoint: Path, lacking: set[str]) -> Iterator[str]:
    if _TEMPORARY.search(checkpoint.name):
        yield "its name is a temporary one"
    files = _model_files(checkpoint)
    if not files:
        yield "it holds no model"
    if lacking:
        yield f"it lacks the {min(lacking)} that the other steps have"
    for file in files:
        try:
            if not _is_whole(file):
                yield f"{file.name} is cut short"
        except (OSError, ValueError, LookupError, TypeError):
            yield f"{file.name} cannot be read"


def _is_whole(file: Path) -> bool:
    if file.suffix == ".json":
        content = json.loads(file.read_bytes())
        shards = content.get("weight_map", {}).values() if file.name.endswith(".index.json") else ()
        return all((file.parent / shard).exists() for shard in set(shards))
    if file.suffix not in _WEIGHTS:
        return True
    size = file.stat().st_size
    with file.open("rb") as opened:
        start = opened.read(8)
    if file.suffix != ".safetensors":
        return zipfile.is_zipfile(file) if start.startswith(b"PK") else size > 0
    from huggingface_hub import parse_local_safetensors_file_metadata
    from huggingface_hub.errors import SafetensorsParsingError

    try:
        tensors = parse_local_safetensors_file_metadata(file).tensors.values()
    except SafetensorsParsingError:
        return False
    header_size = 8 + int.from_bytes(start, "little")
    return header_size + max((tensor.data_offsets[1] for tensor in tensors), default=0) <= size
