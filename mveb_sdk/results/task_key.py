"""The one answer to "did these two results measure the same thing?"."""

from collections.abc import Hashable
from typing import NamedTuple, Self

from mveb_sdk.results.record import Record
from mveb_sdk.rules import RULES

_DIFFERENCES = {
    "subset": "--limit, --within or --skip-bad left different items",
    "version": "different task versions",
    "follows_mteb": "different protocols",
    "metric": "different main scores",
    "definition": "different task definitions, such as an edited prompt",
    "data": "different data revisions, such as other clips, labels or texts",
    "scale": "different ranges or directions of the main score",
}


class TaskKey(NamedTuple):
    """A description of what a result measured. Results can be compared if their keys do not differ.

    A field is `None` where the file does not tell, and an unknown field never counts as a difference.

    Attributes
    ----------
    subset
        What decided the items that `limit`, `within` and `skip_bad` left, or `"all"` for the whole task.
    data
        The revision of the data.
    version
        The version of the task.
    metric
        The name of the main metric.
    definition
        A digest of the task's definition, such as its prompts.
    scale
        The main score's lowest and highest value, and whether higher is better.
    follows_mteb
        Whether the protocol is one that some release of mteb follows.
    """

    subset: Hashable = None
    data: str | None = None
    version: int | None = None
    metric: str | None = None
    definition: str | None = None
    scale: Hashable = None
    follows_mteb: bool | None = None

    @classmethod
    def of(cls, record: Record | None, dataset_revision: str | None) -> Self:
        """Return the key of a result.

        Parameters
        ----------
        record
            The result's record, or `None` for a result that mteb wrote.
        dataset_revision
            The revision of its data, or `None` if that is unknown.

        Returns
        -------
        TaskKey
            The key. Without a record, only `subset` and `data` are known.
        """
        if record is None:
            return cls("all", dataset_revision)
        drawn = (record.limit, record.sample and record.sample.share, record.seed)
        return cls(
            subset="all" if record.comparable else (*drawn, tuple(record.left_out)),
            data=dataset_revision,
            version=record.task_version,
            metric=record.main_score,
            definition=record.definition,
            scale=(record.scale.low, record.scale.high, record.scale.higher_is_better),
            follows_mteb=RULES[record.protocol].follows_mteb,
        )

    def difference(self, other: Self) -> str | None:
        """Describe the first difference between two keys.

        Parameters
        ----------
        other
            The key to compare with.

        Returns
        -------
        str | None
            The difference in words, such as `different task versions`, or `None` if there is none.
        """
        for name, words in _DIFFERENCES.items():
            value, other_value = getattr(self, name), getattr(other, name)
            if value != other_value and None not in (value, other_value):
                return words
        return None
