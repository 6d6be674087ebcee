"""Result folders written by hand, in mteb's form or with our record."""

import json

from mveb_sdk.ranking.score_table import score_table
from mveb_sdk.results.layout import experiment_name, model_folder, task_file
from mveb_sdk.results.reading import read_results

RECORD = {
    "protocol": "v1", "family": "retrieval", "category": "t2v", "main_score": "ndcg_at_10", "task_version": 1,
    "paradigm": None, "sampling": {"num_frames": 8}, "decoder": "pyav", "dtype": "float32",
    "devices": ["cpu"], "batch_size": 8, "versions": {}, "items": {}, "seconds": {},
}  # fmt: skip


def store(output, model, scores, *, revision="1", experiment=None, meta=None, record=None, **fields):
    """`scores` maps a task to its score. With `record`, the changes to RECORD, the files are ours."""
    folder = output / "results" / model_folder(model) / revision
    if experiment:
        folder = folder / "experiments" / experiment_name(experiment)
    folder.mkdir(parents=True, exist_ok=True)
    identity = {"name": model, "revision": revision, "experiment_kwargs": experiment}
    (folder / "model_meta.json").write_text(json.dumps(identity | (meta or {})))
    for task, score in scores.items():
        content = {
            "task_name": task,
            "dataset_revision": "data-1",
            "mteb_version": "2.28.6",
            "evaluation_time": 10.0,
            "scores": {"test": [{"main_score": score, "hf_subset": "default"}]},
            **({} if record is None else {"mveb_sdk": RECORD | record}),
            **fields,
        }
        (folder / task_file(task)).write_text(json.dumps(content))
    return folder


def store_grid(output, rows, tasks=None, **options):
    """`rows` maps a model to its scores, on `tasks` or else on t0, t1 and so on. None is no result."""
    for model, scores in rows.items():
        names = tasks or [f"t{number}" for number in range(len(scores))]
        store(output, model, {t: s for t, s in zip(names, scores, strict=True) if s is not None}, **options)
    return table_of(output)


def table_of(*folders, **choice):
    return score_table(read_results(*folders), **choice)
