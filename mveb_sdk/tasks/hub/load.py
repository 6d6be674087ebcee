"""From a task's definition to its problems."""

from dataclasses import replace
from pathlib import Path

from mveb_sdk.encoders import ProtocolName
from mveb_sdk.families.problem import Problem
from mveb_sdk.tasks.catalogue.task import CatalogueTask
from mveb_sdk.tasks.hub.dataset import Dataset, open_repository
from mveb_sdk.tasks.hub.row_shapes import aligned_rows, choice_rows, labelled_rows, pair_rows
from mveb_sdk.tasks.hub.table_shapes import linked_tables, retrieval_tables
from mveb_sdk.tasks.task import TaskData


def load_task(task: CatalogueTask, protocol: ProtocolName, cache_dir: Path) -> TaskData:
    definition = task.definitions[protocol]
    repository = open_repository(definition, task.file, Path(cache_dir))
    problems = [
        replace(
            _problem(Dataset(repository, definition, subset), protocol), split=definition.split, subset=subset
        )
        for subset in task.subsets
    ]
    return TaskData(problems, repository.commit)


def _problem(dataset: Dataset, protocol: ProtocolName) -> Problem:
    match dataset.definition.shape:
        case "labelled_rows":
            return labelled_rows(dataset, protocol)
        case "pair_rows":
            return pair_rows(dataset)
        case "aligned_rows":
            return aligned_rows(dataset)
        case "choice_rows":
            return choice_rows(dataset)
        case "retrieval_tables":
            return retrieval_tables(dataset)
        case "linked_tables":
            return linked_tables(dataset)
