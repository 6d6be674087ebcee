"""Per-item predictions: a JSON Lines file of a header and then one line for each item."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from mveb_sdk.data.item import Item
from mveb_sdk.errors import StorageError
from mveb_sdk.families.problem import Pool, Prediction
from mveb_sdk.files import local_path, parsed_object
from mveb_sdk.media.source import Source, Span
from mveb_sdk.results.layout import counterpart
from mveb_sdk.results.record import CLIP_LISTS, TaskResult
from mveb_sdk.tasks.columns import ItemColumns

PREDICTIONS_FORMAT = 3
"""The version of the format that is written.

Format 2 stores every column and has no `tables`. Format 1 also lacks spans, groups and local digests.
"""

_Digests = Mapping[tuple[Path, int], str | None]


def predictions_path(result_file: str | Path) -> Path:
    """Return the path of the prediction file that belongs to a result file.

    Parameters
    ----------
    result_file
        The result file, such as the `path` of a `StoredResult` or one of a run's `files`.

    Returns
    -------
    Path
        The absolute path of the `.jsonl` file, under `predictions` in the same output folder. The file need
        not exist, and mteb's results have none.
    """
    return counterpart(local_path(result_file), "predictions", ".jsonl")


def _result_digest(result_text: str | bytes) -> str:
    """Return a digest of a result file's content. It ignores layout, so a reformatted file still matches."""
    return sha256(json.dumps(json.loads(result_text), sort_keys=True).encode()).hexdigest()


def predictions_text(result: TaskResult, result_text: str) -> str:
    """Return the text of a prediction file, whose header ties it to the result file with `result_text`."""
    digests = {(source.path, source.offset): source.digest for source in result.hashed}
    header = {
        "format": PREDICTIONS_FORMAT,
        "task": result.task,
        "result_sha256": _result_digest(result_text),
        "clips": {name: getattr(result.record, name) for name in CLIP_LISTS},
        "columns": result.columns.storable(),
        "tables": result.columns.files,
        "pools": [pool for entry in result.entries for pool in entry.scored.pools],
        "entries": [
            {"split": entry.split, "subset": entry.subset, "count": len(entry.scored.predictions)}
            for entry in result.entries
        ],
    }
    encode = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode
    rows = (_row(prediction, digests) for entry in result.entries for prediction in entry.scored.predictions)
    return "\n".join([encode(header), *map(encode, rows), ""])


def read_predictions(path: str | Path) -> list[list[Prediction]]:
    """Read what a model predicted for each item of a task.

    Parameters
    ----------
    path
        The prediction file, such as `predictions_path` returns.

    Returns
    -------
    list[list[Prediction]]
        One list for each split and subset of the result, with a prediction for each row, pair or query. Most
        tasks have one such list.

    Raises
    ------
    StorageError
        If the file is missing, unreadable, damaged or of a newer format, or if it belongs to another run than
        its result file does.

    Examples
    --------
    >>> from mveb_sdk import evaluate
    >>> from mveb_sdk.results.predictions import predictions_path, read_predictions
    >>> run = evaluate("org/model", "starter.zero-shot.v", output="out", workers=0)
    >>> (predictions,) = read_predictions(predictions_path(run.files["starter.zero-shot.v"]))
    >>> len(predictions)
    32
    >>> mistakes = [each.id for each in predictions if each.is_wrong]
    """
    path = local_path(path)
    try:
        with path.open("rb") as file:
            header = json.loads(file.readline())
            if header["format"] > PREDICTIONS_FORMAT:
                raise StorageError(f"{path} has format {header['format']}. Upgrade mveb-sdk to read it.")
            _check_belongs(path, header["result_sha256"])
            return [
                [_prediction(json.loads(file.readline())) for _ in range(entry["count"])]
                for entry in header["entries"]
            ]
    except OSError as error:
        raise StorageError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise StorageError(f"{path} or its result file is damaged. Evaluate the task again.") from error


def clip_names(result_file: Path, name: str, count: int) -> list[str]:
    """Return the `count` names in the list `name`, one of `CLIP_LISTS`, from a result's prediction file.

    If that file is absent or has another number of names, each clip is called "unnamed".
    """
    names = _header(result_file).get("clips", {}).get(name, []) if count else []
    if isinstance(names, list) and len(names) == count:
        return names
    return ["unnamed"] * count


def stored_columns(result_file: Path) -> ItemColumns:
    """Return the columns that are stored with a result's predictions, and where the others can be read."""
    header = _header(result_file)
    return ItemColumns(header.get("columns", {}), header.get("tables", ()))


def stored_pools(result_file: Path) -> list[Pool]:
    """Return the pools that are stored with a result's predictions. The list is empty if there are none."""
    return list(_header(result_file).get("pools", ()))


def _header(result_file: Path) -> dict[str, Any]:
    """Return the header of a result's prediction file. It is empty if it cannot be read."""
    with suppress(OSError), predictions_path(result_file).open("rb") as file:
        return parsed_object(file.readline())
    return {}


def _check_belongs(path: Path, result_digest: str) -> None:
    """Raise `StorageError` if the prediction file at `path` has a result file with another digest."""
    result_file = counterpart(path, "results", ".json")
    if result_file.exists() and _result_digest(result_file.read_bytes()) != result_digest:
        raise StorageError(f"{path} is from another run than {result_file}. Evaluate the task again.")


def _present(**fields: Any) -> dict[str, Any]:
    """Return the fields that are not `None`."""
    return {name: value for name, value in fields.items() if value is not None}


def _row(prediction: Prediction, digests: _Digests) -> dict[str, Any]:
    """Return a prediction as the JSON object of its line in the file."""
    return _present(
        id=prediction.id,
        score=prediction.score,
        item=_plain(prediction.item, digests),
        other=prediction.other and _plain(prediction.other, digests),
        expected=_plain(prediction.expected, digests),
        predicted=_plain(prediction.predicted, digests),
        detail=prediction.detail,
    )


def _plain(value: str | Item, digests: _Digests) -> str | dict[str, Any]:
    """Return an item as a JSON object, with the path and digest of each file. A string is unchanged."""
    if isinstance(value, str):
        return value
    media: dict[str, Any] = {
        modality: _present(
            path=str(source.path.absolute()),
            name=source.name,
            offset=source.offset or None,
            size=source.size,
            digest=source.digest or digests.get((source.path, source.offset)),
            span=source.span,
            is_outside=source.is_outside or None,
        )
        for modality, source in value.media.items()
    }
    return _present(text=value.text, group=value.group, **media)


def _prediction(row: dict[str, Any]) -> Prediction:
    """Rebuild a prediction from the JSON object of its line. This modifies the objects within `row`."""

    def item(fields: dict[str, Any]) -> Item:
        text, group = fields.pop("text", None), fields.pop("group", None)
        media: dict[str, Any] = {
            name: _source(*source_fields.pop("span", ()), **source_fields)
            for name, source_fields in fields.items()
        }
        return Item(text, group=group, **media)

    expected, predicted = (
        answer if isinstance(answer, str) else item(answer) for answer in (row["expected"], row["predicted"])
    )
    other = item(row["other"]) if "other" in row else None
    return Prediction(
        row["id"], item(row["item"]), expected, predicted, row["score"], other, row.get("detail")
    )


@lru_cache(1 << 16)  # a clip comes up in many rows and tasks, and its path is slow to parse
def _source(*span: float, path: str, **fields: Any) -> Source:
    """Rebuild a `Source` from its stored fields."""
    return Source(Path(path), span=Span(*span) if span else None, **fields)
