"""The result of one finished task, and the record of how it was made."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any, Self

from pydantic import BaseModel

from mveb_sdk.encoders import ModelSpec, Paradigm, ProtocolName, Sampling
from mveb_sdk.families.metric import Metric, mean_of_items
from mveb_sdk.families.problem import Scored
from mveb_sdk.media.source import Source
from mveb_sdk.tasks.columns import ItemColumns

RESULT_FORMAT = 4
RECORD_KEY = "mveb_sdk"
ESTIMATE_MARK = " (estimate)"
"""The ending of a split's name in an estimate's file, so that mteb finds no score for the real split."""
CENTER = "center"
"""The setting of the experiment whose queries are centred."""
RANKING_HAS_NO_VECTORS = "a ranking answers only searches by text"
CLIP_LISTS = ("damaged", "no_audio", "left_out")
"""The record's lists of clip names. A result file holds their lengths, and its prediction file the names."""
WEIGHTS_RULE = 3
"""The version of the rule by which a model's identity is computed."""


class Scale(BaseModel, frozen=True):
    """The range and direction of a score, so that a result can be ranked without its family's plugin.

    Attributes
    ----------
    low
        The bottom of the range, or `None` if that end is open.
    high
        The top of the range, or `None` if that end is open.
    higher_is_better
        Whether the better model has the higher score.
    is_mean_of_items
        Whether the score is the mean of its predictions' scores, so that its interval needs no plugin.
    """

    low: float | None = 0
    high: float | None = 1
    higher_is_better: bool = True
    is_mean_of_items: bool = False

    @classmethod
    def of(cls, metric: Metric) -> Self:
        """Return the scale of a metric.

        Parameters
        ----------
        metric
            The metric, as a family declares it.

        Returns
        -------
        Scale
            Its range and direction. An infinite end becomes `None`.
        """
        return cls(
            low=None if metric.low == -inf else metric.low,
            high=None if metric.high == inf else metric.high,
            higher_is_better=metric.higher_is_better,
            is_mean_of_items=metric.statistic is mean_of_items,
        )

    @property
    def width(self) -> float:
        """The size of the range, which is infinite if an end is open. No two scores differ by more."""
        return inf if self.low is None or self.high is None else self.high - self.low

    def range_and_direction(self) -> dict[str, Any]:
        """Return `low`, `high` and `higher_is_better` as a dict."""
        return {"low": self.low, "high": self.high, "higher_is_better": self.higher_is_better}

    @property
    def sign(self) -> int:
        """1 or -1, such that a score times this is higher for the better model."""
        return 1 if self.higher_is_better else -1

    @property
    def factor(self) -> int:
        """What a score is multiplied by for display: 100 for fractions and correlations, and otherwise 1."""
        return 100 if self.high == 1 and self.low in (0, -1) else 1

    @property
    def is_standard(self) -> bool:
        """Whether the score is shown out of 100, and 100 is perfect.

        Only such scores are averaged over tasks, since two error measures may be in different units.
        """
        return self.factor == 100 and self.higher_is_better

    def text(self, value: float, decimals: int = 1, signed: bool = False) -> str:
        """Format a score for display. A fraction is shown out of 100.

        Parameters
        ----------
        value
            The score, or a difference of two scores.
        decimals
            The number of decimals, for scores out of 100 and for ranks, which start at 1. Other scores get at
            least four digits.
        signed
            Whether a value that is not negative gets a plus sign.

        Returns
        -------
        str
            The text, such as `41.2` for 0.412.
        """
        sign = "+" if signed else ""
        if self.factor == 100:
            return f"{100 * value:{sign}z.{decimals}f}"
        if self.low == 1:
            return f"{value:{sign}z,.{decimals}f}"
        return f"{value:{sign},.0f}" if abs(value) > 999.9 else f"{value:{sign}z#.4g}"

    def rough_text(self, value: float) -> str:
        """Format a value that is only roughly known, such as a baseline.

        Parameters
        ----------
        value
            The value, on this scale.

        Returns
        -------
        str
            The text. Out of 100, it has a decimal only below about 10.
        """
        return self.text(value, 0 if abs(value) >= 0.095 else 1)

    def describe(self, metric: str) -> str:
        """Return a metric's name, followed by "lower is better" where that is so.

        Parameters
        ----------
        metric
            The name or title of a metric on this scale.

        Returns
        -------
        str
            The text for a heading.
        """
        return metric if self.higher_is_better else f"{metric}, lower is better"


class Cost(BaseModel, frozen=True):
    """The cost of the model alone on one task, without decoding, as a result records it.

    `None` means that a figure is unknown, as for a file of vectors.

    Attributes
    ----------
    hardware
        The processor or GPU on which the times were taken.
    clip_is
        The modalities of the clips that `clip_seconds` is measured on, such as `video+audio`.
    clip_seconds
        The model's median seconds for one of the task's clips, in the run's batches.
    query_seconds
        The model's seconds for one short text, alone in its batch.
    parameters
        The number of the model's parameters.
    encodings
        The model's seconds, by kind of input, such as video. Tasks on the same data share each figure.
    inputs
        How many distinct inputs each figure of `encodings` covers.
    timed_at
        When the run that took the times began, in seconds since 1970. Cached times are older than a result.
    is_from_busy_machine
        Whether other processes kept the machine busy. Such times are shown with a mark, and decide nothing.
    """

    hardware: str | None = None
    clip_is: str | None = None
    clip_seconds: float | None = None
    query_seconds: float | None = None
    parameters: int | None = None
    encodings: dict[str, float] = {}
    inputs: dict[str, int] = {}
    timed_at: float | None = None
    is_from_busy_machine: bool = False


class SampleRecord(BaseModel, frozen=True):
    """The sample from which `within` estimated a score, and the error that its predictions do not show.

    Attributes
    ----------
    share
        The share of the data set's independent units that was asked for. It is 1 for a task that was scored
        whole.
    variance
        The variance that comes from the draw of the corpus, or of the probes.
    bias
        The most that the estimate may be off on average.
    """

    share: float
    variance: float = 0
    bias: float = 0


class Record(BaseModel):
    """The record of how a result was made, with the facts that are needed to repeat the run.

    A result file holds it under the key `mveb_sdk`, which mteb ignores.

    Attributes
    ----------
    format
        The version of the record's format.
    protocol
        The protocol by which the task was scored: `own`, `v1` or `paper`.
    family
        The name of the task's family, such as `retrieval`.
    category
        The modalities that the task reads and compares, in letters. For example, `t2va` is text to video with
        sound.
    main_score
        The name of the task's main metric.
    scale
        The range and direction of the main score.
    chance
        The baseline of each metric, which is the most that a model scores on this task without seeing the
        answer. It is empty for public tasks.
    chance_by
        How the main score's baseline is reached, or `None` if there is none.
    task_version
        The version of the task, which rises with each change that can move its score.
    definition
        A digest of the task's definition, such as its prompts, or `None` if it is unknown.
    suite
        The name of the user's folder, table or task file that the task came from, or `None`.
    without_audio
        The name of the same task on the clips' frames alone, or `None` if there is none.
    data_places
        A digest of each place where this data has been. They tell an edit from other data of the same name.
    data_view
        A digest of the options that chose from the data, or `None`.
    weights
        The model's identity, which is a digest of its weights, code and settings, or `None` if it is unknown.
        Results with different identities never share a row.
    weights_rule
        The version of the rule that computed the identity. Two rules may give one model different digests.
    fingerprint
        The user's name for the state of a model that is not pinned, or `None`.
    training_run
        For a training step, a name that tells its training run from others with the same model name.
    evaluator
        For a training step, a random name of its `Evaluator`, which shows where training started again.
    train_split_only
        The declared training data sets of which the model used only the training split.
    paradigm
        The kind of model that the spec declares, or `None`.
    sampling
        How the frames and the sound were taken from each clip.
    decoder
        The decoder that read the media.
    dtype
        The dtype that the model was loaded in. It is `None` for a live model, which keeps the one that it
        has.
    reduced_precision
        The reduced precisions that `fast` used. It is empty if that was not asked for, or was refused.
    devices
        The devices that the model ran on.
    batch_size
        The number of inputs in a batch.
    versions
        The versions of Python, of the main libraries and of the model's packages, by name.
    dimensions
        The size of the vectors as measured, or `None` if it is unknown.
    is_side_run
        Whether this is an experiment that is shown apart from the main run, and never ranked. That is a
        control, a smaller vector size, centred queries, or a further output or template.
    is_ranking
        Whether a ranking that was made elsewhere stood in for the model.
    items
        The number of items on each side of the task, such as `query` and `document`.
    seconds
        The seconds of this task alone in each phase: `data` for loading, `feed` for decoding, `model` and
        `scoring`. Work that was shared or cached counts at its original time.
    cost
        The speed and size of the model.
    limit
        The option `limit` of a trial run, or `None` if it was not given.
    seed
        The seed of the subset that `limit` or `within` drew, or `None` without those options.
    sample
        The sample, for each result of a run that `within` sampled, and otherwise `None`. Such a result is
        never ranked.
    damaged
        The damaged files, of which only the whole part was used.
    no_audio
        The clips that have no sound.
    left_out
        The bad files that `skip_bad` left out.
    texts_cut
        How many distinct texts were too long for the model.
    texts_merged
        How many of those texts were cut to the same words as another.
    notes
        What the task's family says that a reader must know beside the score.
    comparable
        Whether the result covers the whole task, so that no option left items out.
    """

    format: int = RESULT_FORMAT
    protocol: ProtocolName
    family: str
    category: str
    main_score: str
    scale: Scale = Scale()
    chance: dict[str, float] = {}
    chance_by: str | None = None
    task_version: int
    definition: str | None = None
    suite: str | None = None
    without_audio: str | None = None
    data_places: list[str] = []
    data_view: str | None = None
    weights: str | None = None
    weights_rule: int = WEIGHTS_RULE
    fingerprint: str | None = None
    training_run: str | None = None
    evaluator: str | None = None
    train_split_only: list[str] = []
    paradigm: Paradigm | None
    sampling: Sampling
    decoder: str
    dtype: str | None
    reduced_precision: list[str] = []
    devices: list[str]
    batch_size: int
    versions: dict[str, str]
    dimensions: int | None = None
    is_side_run: bool = False
    is_ranking: bool = False
    items: dict[str, int]
    seconds: dict[str, float]
    cost: Cost = Cost()
    limit: int | None = None
    seed: int | None = None
    sample: SampleRecord | None = None
    damaged: list[str] = []
    no_audio: list[str] = []
    left_out: list[str] = []
    texts_cut: int = 0
    texts_merged: int = 0
    notes: list[str] = []
    comparable: bool = True


@dataclass(frozen=True)
class Entry:
    """The scores and predictions of one split and subset of a task.

    Attributes
    ----------
    split
        The split that was scored, such as `test`.
    subset
        The subset's name. It is `default` for a task that has only one.
    languages
        The codes of the subset's languages.
    scored
        Every metric, in `scored.metrics`, and each item's prediction, in `scored.predictions`.
    """

    split: str
    subset: str
    languages: Sequence[str]
    scored: Scored


@dataclass(frozen=True)
class TaskResult:
    """The result of one task in one run, with its scores, its predictions and its record.

    The `results` of a `Run` hold these. A result that is read from a file is a `StoredResult`.

    Attributes
    ----------
    task
        The task's name.
    spec
        The spec of the model.
    experiment
        The settings that differ from the model's defaults. It is empty for a default run.
    dataset_revision
        The revision of the data that was scored.
    entries
        The metrics and predictions of each split and subset. Most tasks have one entry.
    record
        The record of how the result was made.
    evaluation_time
        The seconds that the task took, as the sum of `record.seconds`.
    hashed
        The task's files, with the digests of the bytes that were evaluated.
    columns
        What the user's table says of each prediction. Reports use it to score each value of a column.
    date
        When the task was scored, in seconds since 1970.
    """

    task: str
    spec: ModelSpec
    experiment: Mapping[str, Any]
    dataset_revision: str
    entries: Sequence[Entry]
    record: Record
    evaluation_time: float
    hashed: Sequence[Source] = field(default=(), repr=False, compare=False)
    columns: ItemColumns = field(default_factory=ItemColumns, repr=False, compare=False)
    date: float = field(default_factory=time.time, compare=False)

    @property
    def main_score(self) -> float:
        """The mean of the main score over the task's splits and subsets."""
        scores = [float(entry.scored.metrics[self.record.main_score]) for entry in self.entries]
        return sum(scores) / len(scores)
