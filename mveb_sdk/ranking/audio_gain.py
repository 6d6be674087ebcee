"""What sound adds: the score with video and audio, minus the score of the same task with video alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from mveb_sdk.errors import UsageError
from mveb_sdk.ranking.ranked_task import RankedTask
from mveb_sdk.ranking.score_table import RankedRun, ScoreTable

UNLABELLED = "not labelled"


@dataclass(frozen=True)
class PairGain:
    """What one run gains from sound on one pair of tasks, with and without audio."""

    ranked_run: RankedRun
    task: RankedTask
    """The task with audio."""
    gain: float
    """The change in score. It is above 0 where sound helps, also for a score that is better when lower."""

    @property
    def grounding(self) -> str:
        """Whether the task's annotations rest on sight and sound or on sight alone, or else `UNLABELLED`."""
        grounding = self.task.catalogued.grounding if self.task.catalogued else None
        return grounding.group if grounding else UNLABELLED

    @property
    def is_model_labelled(self) -> bool:
        """Whether the task's grounding was judged by a language model, and not taken from the paper."""
        grounding = self.task.catalogued.grounding if self.task.catalogued else None
        return grounding is not None and grounding.basis == "model_labelled"


@dataclass(frozen=True)
class GroupGain:
    """The mean gain from sound within one group, such as one model or one task.

    Attributes
    ----------
    name
        The grounding, paradigm, model or task that the group stands for.
    gain
        The mean of the group's gains, of which there is one for each model and pair of tasks. It is a
        fraction, as scores are, and is above 0 where sound helps.
    by_grounding
        The same mean for the tasks of each grounding, by the grounding's name.
    models
        The number of models in the group.
    pairs
        The number of pairs of tasks in the group.
    model_labelled_pairs
        The number of those pairs whose grounding is a language model's judgement, and not the paper's.
    """

    name: str
    gain: float
    by_grounding: dict[str, float]
    models: int
    pairs: int
    model_labelled_pairs: int


@dataclass(frozen=True)
class AudioGain:
    """The gains from sound, grouped in four ways. Each list has the largest gain first.

    Attributes
    ----------
    table
        The scores of the runs that have a gain.
    paired
        The scores on the tasks with sound that some model also ran without it. Of several such tasks, those
        with a scale of their own give no gain.
    by_grounding
        A group for each grounding, which says what a task's labels rest on. `"AV-grounded"` is sight and
        sound, and `"V-grounded"` is sight alone. Your own tasks are `"not labelled"`.
    by_paradigm
        A group for each paradigm that the models' specs declare, and `"undeclared"` for the other models.
    by_model
        A group for each model, named by its run's label.
    by_task
        A group for each pair of tasks, named by the task with sound.
    """

    table: ScoreTable
    paired: ScoreTable
    by_grounding: Sequence[GroupGain]
    by_paradigm: Sequence[GroupGain]
    by_model: Sequence[GroupGain]
    by_task: Sequence[GroupGain]


def audio_gain(table: ScoreTable) -> AudioGain:
    """Measure what sound adds to each model's scores.

    A gain is a model's score on a task with video and sound, minus its score on the same task with video
    alone. The sign is turned where lower is better. Each model counts once, with the run that has most
    scores.

    Parameters
    ----------
    table
        The scores, from `Results.table` or `score_table`. It must hold both tasks of a pair, which most
        benchmarks do not. So choose no benchmark, or `"mveb-plus"`.

    Returns
    -------
    AudioGain
        The mean gains by grounding, by paradigm, by model and by task.

    Raises
    ------
    UsageError
        If `table` is no `ScoreTable`, if no model has both tasks of a pair, or if there are several pairs and
        all have scales of their own.

    Examples
    --------
    >>> import numpy as np
    >>> from mveb_sdk import ModelSpec, Results, Sampling, evaluate
    >>> from mveb_sdk.ranking.audio_gain import audio_gain
    >>> class Senses:
    ...     sampling = Sampling(num_frames=2)
    ...     spec = ModelSpec(name="me/senses", modalities={"video", "audio"}, sampling=sampling)
    ...     def encode_video(self, clips, context):
    ...         return np.stack([clip.frames.mean(axis=(0, 1, 2)) for clip in clips])
    ...     def encode_audio(self, sounds, context):
    ...         return np.stack([np.abs(np.fft.rfft(sound.samples, 4)) + 1 for sound in sounds])
    >>> run = evaluate(Senses(), ["starter.classification.v", "starter.classification.va"], workers=0)
    >>> (model,) = audio_gain(Results(run).table()).by_model
    >>> model.name, model.pairs
    ('me/senses', 1)
    """
    if not isinstance(table, ScoreTable):
        raise UsageError(f"Give the table that `Results.table` returns, not {table!r:.80}.")
    table = table.one_run_per_model()
    by_name = {task.name: task for task in table.tasks}
    pairs = [(task, by_name[task.without_audio]) for task in table.tasks if task.without_audio in by_name]
    pairs = [
        (sounding, silent)
        for sounding, silent in pairs
        if sounding.main_score == silent.main_score
        or (sounding.scale.is_standard and silent.scale.is_standard)
    ]
    gains = [
        PairGain(
            ranked_run,
            sounding,
            sounding.scale.sign * (sounding.score(ranked_run.run) - silent.score(ranked_run.run)),
        )
        for ranked_run in table.ranked_runs
        for sounding, silent in pairs
        if not (sounding.why_unranked(ranked_run.run) or silent.why_unranked(ranked_run.run))
    ]
    if not gains:
        raise UsageError(
            "No model has both a task with audio and the same task without. Evaluate a model that takes "
            "audio on both. A benchmark may hold only one of them."
        )
    paired = table.with_tasks(lambda task: any(gain.task is task for gain in gains))
    averaged = {task.name for task in paired.averaged().tasks}
    gains = [gain for gain in gains if gain.task.name in averaged]
    if not gains:
        raise UsageError("These tasks have scales of their own. Choose one pair of them with --task.")
    runs_with_gains = {gain.ranked_run for gain in gains}
    return AudioGain(
        table.with_ranked_runs(ranked_run in runs_with_gains for ranked_run in table.ranked_runs),
        paired,
        by_grounding=_grouped(gains, lambda gain: gain.grounding),
        by_paradigm=_grouped(gains, lambda gain: gain.ranked_run.paradigm or "undeclared"),
        by_model=_grouped(gains, lambda gain: gain.ranked_run.label),
        by_task=_grouped(gains, lambda gain: gain.task.name),
    )


def _grouped(gains: Sequence[PairGain], name_of: Callable[[PairGain], str]) -> list[GroupGain]:
    """Group the gains by the name that `name_of` gives, and summarise each group, largest gain first."""
    groups: dict[str, list[PairGain]] = {}
    for gain in gains:
        groups.setdefault(name_of(gain), []).append(gain)
    summaries = [
        GroupGain(
            name,
            gain=fmean(member.gain for member in members),
            by_grounding={
                grounding: fmean(member.gain for member in members if member.grounding == grounding)
                for grounding in sorted({member.grounding for member in members})
            },
            models=len({member.ranked_run for member in members}),
            pairs=len({member.task.name for member in members}),
            model_labelled_pairs=len({member.task.name for member in members if member.is_model_labelled}),
        )
        for name, members in groups.items()
    ]
    return sorted(summaries, key=lambda group: (-group.gain, group.name))
