"""How a new result meets those that an output folder holds: it joins them, replaces one, or is refused."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from glob import escape
from pathlib import Path
from typing import Any

from mveb_sdk.encoders import ModelSpec
from mveb_sdk.errors import UsageError
from mveb_sdk.files import parsed_object
from mveb_sdk.results.layout import EXPERIMENTS, META_FILE, run_folder, task_file
from mveb_sdk.results.record import RECORD_KEY, WEIGHTS_RULE, TaskResult

_COMMIT_LENGTH = 40
logger = logging.getLogger(__name__)
Document = Mapping[str, Any]


def json_object(path: Path) -> dict[str, Any]:
    """Empty for a file that is absent, or that another program left half-written."""
    return parsed_object(path.read_bytes()) if path.is_file() else {}


def _record(document: Document) -> Document:
    record = document.get(RECORD_KEY)
    return record if isinstance(record, dict) else {}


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
        for path, document in results_of(output, task)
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


def results_of(output: Path, task: str) -> Iterator[tuple[Path, Document]]:
    for folder in ("*/*", f"*/*/{EXPERIMENTS}/*"):
        for path in sorted((output / "results").glob(f"{folder}/{escape(task_file(task))}")):
            yield path, json_object(path)


def filing_choices(spec: ModelSpec, weights: str, fingerprint: str | None) -> list[ModelSpec]:
    """The first weights keep the model's revision. Others get one of their own, and so another row."""
    labels = [fingerprint, f"{fingerprint}-{weights[:8]}"] if fingerprint else [weights[:8]]
    revisions = [f"{label}-{spec.revision}" if spec.revision else label for label in labels]
    return [spec, *(spec.model_copy(update={"revision": revision}) for revision in revisions)]


def filed_by_weights(output: Path, result: TaskResult, scores: object) -> TaskResult:
    """With the revision of the folder that holds these weights, or else of a free one."""
    record = result.record
    if not record.weights:
        return result
    options = [
        replace(result, spec=s) for s in filing_choices(result.spec, record.weights, record.fingerprint)
    ]
    held = [_documents(run_folder(output, "results", each.spec, each.experiment)) for each in options]
    for option, documents in zip(options, held, strict=True):
        if any(_record(document).get("weights") == record.weights for document in documents.values()):
            return option
    if _may_be_of_same_weights(held[0], result, scores):
        return result
    chosen = next((each for each, own in zip(options[1:], held[1:], strict=True) if not own), options[-1])
    logger.warning(
        "%s holds results of %s with other weights or code, so these are filed as the revision %s.",
        output,
        result.spec.name,
        chosen.spec.revision,
    )
    return chosen


def _documents(folder: Path) -> dict[str, Document]:
    found = {path.name: json_object(path) for path in folder.glob("[!.]*.json") if path.name != META_FILE}
    return {name: document for name, document in found.items() if "scores" in document}


def _may_be_of_same_weights(held: Mapping[str, Document], result: TaskResult, scores: object) -> bool:
    """Results of mteb or of an earlier release have no digest to compare.

    The revision of a registered model vouches for them, unless they answer the same questions otherwise.
    """
    records = list(map(_record, held.values()))
    if any(each.get("weights") and each.get("weights_rule") == WEIGHTS_RULE for each in records):
        return False
    earlier = held.get(task_file(result.task), {})
    if not held or earlier.get("scores") == scores:
        return True
    revision, is_registered = result.spec.revision, result.record.dtype is not None
    if not (revision and is_registered):
        return False
    then = (
        earlier.get("dataset_revision"),
        _record(earlier).get("task_version"),
        _record(earlier).get("definition"),
    )
    now = (result.dataset_revision, result.record.task_version, result.record.definition)
    return len(revision) == _COMMIT_LENGTH or then != now


def keeps_its_evaluator(earlier: Document, result: TaskResult) -> TaskResult:
    """Scoring a step again with the same weights does not start training again."""
    record = _record(earlier)
    if record.get("weights") != result.record.weights or not result.record.evaluator:
        return result
    return replace(result, record=result.record.model_copy(update={"evaluator": record.get("evaluator")}))


def announce_replacement(earlier: Document, result: TaskResult) -> None:
    changes = {
        "its protocol": _record(earlier).get("protocol") not in (None, result.record.protocol),
        "its data": earlier.get("dataset_revision") not in (None, result.dataset_revision),
        "its definition": _record(earlier).get("definition") not in (None, result.record.definition),
    }
    changed = [what for what, differs in changes.items() if differs]
    if changed:
        logger.warning(
            "%s: %s changed, so the earlier result of %s is replaced.",
            result.task,
            " and ".join(changed),
            result.spec.name,
        )
