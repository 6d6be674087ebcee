"""Our folder tasks as mteb tasks over the same files."""

import multiprocessing
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import mteb
from datasets import Dataset, DatasetDict, Video
from mteb import abstasks
from mteb.models import Video2ImagesWrapper

from benchmarks.harness import MODEL, timed
from mveb_sdk.data.item import Item
from mveb_sdk.tasks.task import Task


def load_model(name: str = MODEL) -> Any:
    # As in a user's script on Linux. Inherited from our own fresh process, spawn would slow mteb's workers.
    multiprocessing.set_start_method("fork", force=True)
    model = mteb.get_model(name, device="cpu")
    return model if name == MODEL else Video2ImagesWrapper(model)


def run(
    model: Any, tasks: Sequence[Task], batch_size: int, num_proc: int | None
) -> tuple[float, dict[str, float]]:
    """Seconds and scores. Building the tables is left out."""
    twins = [_twin(task) for task in tasks]
    seconds, result = timed(
        mteb.evaluate, model, twins, cache=None, co2_tracker=False, show_progress_bar=False,
        num_proc=num_proc, encode_kwargs={"batch_size": batch_size, "show_progress_bar": False},
    )  # fmt: skip
    return seconds, {task.task_name: float(task.get_score()) for task in result.task_results}


def _table(plain: dict[str, Iterable[Any]], **sides: Iterable[Item]) -> Dataset:
    """A side that is named `video` but holds texts becomes the column `text`."""
    table = Dataset.from_dict({name: list(values) for name, values in plain.items()})
    for name, side in sides.items():
        items = list(side)
        if items[0].video:
            files = [{"path": str(item.video.path), "bytes": None} for item in items if item.video]
            table = table.add_column(name, files).cast_column(name, Video())
        else:
            table = table.add_column("text", [item.text for item in items])
    return table


def _twin(task: Task) -> Any:
    problem: Any = task.load("v1", Path()).problems[0]
    base: Any
    attributes: dict[str, Any] = {"input_column_name": "video", "label_column_name": "label"}
    data: Any
    if task.family == "classification":
        base = abstasks.AbsTaskClassification
        data = DatasetDict(
            train=_table({"label": problem.train_labels}, video=problem.train),
            test=_table({"label": problem.test_labels}, video=problem.test),
        )
    elif task.family == "clustering":
        base, attributes["max_fraction_of_documents_to_embed"] = abstasks.AbsTaskClustering, None
        data = DatasetDict(test=_table({"label": problem.labels}, video=problem.items))
    elif task.family == "pair_classification":
        base = abstasks.AbsTaskPairClassification
        attributes |= {"input1_column_name": {"left": "video"}, "input2_column_name": {"right": "video"}}
        data = DatasetDict(test=_table({"label": problem.labels}, left=problem.left, right=problem.right))
    else:
        base = abstasks.AbsTaskRetrieval
        split = {
            "queries": _table({"id": problem.queries}, video=problem.queries.values()),
            "corpus": _table({"id": problem.documents}, video=problem.documents.values()),
            "relevant_docs": {name: dict(grades) for name, grades in problem.qrels.items()},
            "top_ranked": problem.candidates
            and {name: list(ids) for name, ids in problem.candidates.items()},
        }
        data = {"default": {"test": split}}
    metadata = mteb.TaskMetadata(
        name=task.name,
        description="A folder of clips.",
        dataset={"path": "local/folder", "revision": "1"},
        type=task.task_type,
        category=task.category,
        modalities=sorted(task.modalities),
        eval_splits=["test"],
        eval_langs=["eng-Latn"],
        main_score=task.definition_for("v1").main_score,
    )
    twin = type("Twin", (base,), {"metadata": metadata, **attributes})()
    twin.dataset, twin.data_loaded = data, True
    return twin
