"""How a new result meets those that an output folder holds: it joins them, replaces one, or is refused."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from glob import escape
from pathlib import Path
from typing import Any

from mveb_sdk.errors import UsageError
from mveb_sdk.results.layout import EXPERIMENTS, META_FILE, run_folder, task_file
from mveb_sdk.results.record import RECORD_KEY, TaskResult

_COMMIT_LENGTH = 40
logger = logging.getLogger(__name__)
Document = Mapping[str, Any]


def json_object(path: Path) -> dict[str, Any]:
    """Empty for a file that is absent, or that another program left half-written."""
    return parsed_object(path.read_bytes()) if path.is_file() else {}


def parsed_object(text: bytes) -> dict[str, Any]:
    try:
        value = json.loads(text, parse_constant=lambda _: None)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _record(document: Document) -> Document:
    return record if isinstance(record := document.get(RECORD_KEY), dict) else {}


@dataclass(frozen=True)
class DataOrigin:
    """Digests, since results hold no path."""

    place: str
    """Of where the data lies."""
    view: str
    """Of the options that choose from it. Results with another view are of another experiment."""


def places_of_same_data(
    output: Path, task: str, origin: DataOrigin, revision: Callable[[], str]
) -> list[str]:
    """Everywhere that the task's data has lain. Refuses data that only shares a name with earlier data."""
    earlier = [
        (path, document.get("dataset_revision"), set(record["data_places"]))
        for path, document in _results_of(output, task)
        if (record := _record(document)).get("data_view") == origin.view and record.get("data_places")
    ]
    places = {origin.place}
    if any(origin.place not in own for *_, own in earlier):
        now = revision()
        places = places.union(*(own for _, then, own in earlier if then == now))
    places = places.union(*(own for *_, own in earlier if own & places))
    for path, _, own in earlier:
        if not own & places:
            raise other_data(path, task)
    return sorted(places)


def other_data(path: Path, task: str) -> UsageError:
    return UsageError(
        f"{path} is a result on other data that is also named {task!r}. Give this data another name "
        "(--name, name= in Python, or in its task file), or choose another --output. If it is the same "
        "data, moved and edited, delete that task's results."
    )


def _results_of(output: Path, task: str) -> Iterator[tuple[Path, Document]]:
    for folder in ("*/*", f"*/*/{EXPERIMENTS}/*"):
        for path in sorted((output / "results").glob(f"{folder}/{escape(task_file(task))}")):
            yield path, json_object(path)


def results_without_place(output: Path, task: str) -> Iterator[Path]:
    """Those of format 1, where only the predictions tell where the data lay."""
    return (path for path, document in _results_of(output, task) if _record(document).get("format") == 1)


def filed_by_weights(output: Path, result: TaskResult, scores: object) -> TaskResult:
    """The first weights keep the model's revision. Others get one of their own, and so another row."""
    spec, record = result.spec, result.record
    if not record.weights:
        return result
    short = record.weights[:8]
    labels = [f"{record.fingerprint}", f"{record.fingerprint}-{short}"] if record.fingerprint else []
    revisions = [
        spec.revision,
        *("-".join(filter(None, (label, spec.revision))) for label in labels or [short]),
    ]
    options = [replace(result, spec=spec.model_copy(update={"revision": revision})) for revision in revisions]
    held = [_documents(run_folder(output, "results", each.spec, each.experiment)) for each in options]
    weights = [{_record(document).get("weights") for document in documents.values()} for documents in held]
    for option, found in zip(options, weights, strict=True):
        if found - {None} == {record.weights}:
            return option
    if weights[0] <= {None} and _can_join_unknown(held[0], result, scores):
        return result
    chosen = next(
        (each for each, found in zip(options[1:], weights[1:], strict=True) if not found), options[-1]
    )
    logger.warning(
        "%s holds results of %s with other weights or code, so these are filed as the revision %s.",
        output, spec.name, chosen.spec.revision,
    )  # fmt: skip
    return chosen


def _documents(folder: Path) -> dict[str, Document]:
    found = {path.name: json_object(path) for path in folder.glob("[!.]*.json") if path.name != META_FILE}
    return {name: document for name, document in found.items() if "scores" in document}


def _can_join_unknown(held: Mapping[str, Document], result: TaskResult, scores: object) -> bool:
    """Results that name no weights are of these if the revision pins them, or if a task scores just alike."""
    is_pinned = result.record.dtype is not None and len(result.spec.revision or "") == _COMMIT_LENGTH
    return not held or is_pinned or held.get(task_file(result.task), {}).get("scores") == scores


def announce_replacement(earlier: Document, result: TaskResult) -> None:
    changes = {
        "its data": earlier.get("dataset_revision") not in (None, result.dataset_revision),
        "its definition": _record(earlier).get("definition") not in (None, result.record.definition),
    }
    if changed := [what for what, differs in changes.items() if differs]:
        logger.warning(
            "%s: %s changed, so the earlier result of %s is replaced.",
            result.task, " and ".join(changed), result.spec.name,
        )  # fmt: skip
