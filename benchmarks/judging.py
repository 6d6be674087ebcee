"""The verdict from judging only what two real models retrieve, beside that from all labels.

The judging is simulated: the data sets' own labels answer in place of a person.
"""

import csv
import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.harness import KINETICS, MODEL, MSRVTT
from mveb_sdk import Results, evaluate_many, folder_tasks, search

MODELS = [MODEL, "google/siglip2-base-patch16-224"]


def _verdict(folder: Path, rows: list[tuple[str, str, int]], table: Path) -> dict[str, Any]:
    with table.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("query", "file_name", "relevance"), *rows])
    tasks = [task for task in folder_tasks(folder, metadata=table, sound=False) if task.family == "search"]
    (row,) = Results(evaluate_many(MODELS, tasks, device="cpu")).verdicts().to_dict("records")
    return {
        "pairs": len(rows),
        **{key: row[key] for key in ("model", "is_clear", "lead", "lead_low", "unjudged")},
    }


def _judged(source: Path, column: str, scratch: Path) -> dict[str, Any]:
    with (source / "metadata.csv").open(encoding="utf-8") as file:
        truth = {row["file_name"]: " ".join(row[column].split()) for row in csv.DictReader(file)}
    folder, page, table = scratch / source.name, scratch / "page.html", scratch / "judgements.csv"
    shutil.copytree(source / "videos", folder / "videos")
    queries = list(dict.fromkeys(truth.values()))
    search(MODELS, folder, queries, window=0, page=page, device="cpu")
    data = json.loads(re.findall(r'id="data">(.*?)</script>', page.read_text(encoding="utf-8"))[0])
    asked = [(query, data["clips"][number]["cells"][0]) for query, number in data["asked"]]
    everything = [(query, name) for query in queries for name in truth]
    shares = {"all labels": everything, "whole page": asked}
    shares |= {f"{share:.0%} of the page": asked[: round(share * len(asked))] for share in (0.8, 0.6, 0.4)}
    return {
        name: _verdict(folder, [(query, clip, int(truth[clip] == query)) for query, clip in pairs], table)
        for name, pairs in shares.items()
    }


def measure() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        columns = {MSRVTT: "caption", KINETICS: "label"}
        return {source.name: _judged(source, column, Path(scratch)) for source, column in columns.items()}
