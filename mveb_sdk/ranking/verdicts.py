"""For each use of a user's data: which model is best, and whether its lead is more than noise.

A use, such as search by text, is a set of tasks that differ only in the media that they read.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil, floor, log10

from mveb_sdk.data.item import Item
from mveb_sdk.footage.families.search import JudgedSearch
from mveb_sdk.ranking.item_intervals import Estimate, Interval, estimate_of
from mveb_sdk.ranking.metric_choice import stored_predictions
from mveb_sdk.ranking.ranked_task import RankedTask, group_titles, media_letters, task_titles, use_title
from mveb_sdk.ranking.related_runs import paired_results
from mveb_sdk.ranking.score_table import RankedRun, ScoreTable
from mveb_sdk.ranking.units import anchors
from mveb_sdk.ranking.unjudged import JudgingProgress
from mveb_sdk.results.reading import StoredResult, StoredRun

_HOPELESS_GROWTH = 100


@dataclass(frozen=True, eq=False)
class ScoredRun:
    """One run's score on one task of a use, such as searching a folder by text.

    The tasks of a use differ only in the media that they read.

    Attributes
    ----------
    ranked_run
        The run, with its label and the facts about its model.
    task
        The task.
    estimate
        The score, as `estimate.score`, with what is needed for its interval and for comparisons.
    is_centred
        Whether the score is that with centred queries, which counts where it is clearly the better.
    """

    ranked_run: RankedRun
    task: RankedTask
    estimate: Estimate
    is_centred: bool = False

    @property
    def run(self) -> StoredRun:
        """The stored run that the score is from."""
        return (self.is_centred and self.ranked_run.centred) or self.ranked_run.run

    @property
    def result(self) -> StoredResult:
        """The stored result that the score is from."""
        return self.run.results[self.task.name]

    @property
    def as_returned(self) -> StoredResult:
        """The run's result on this task without centring."""
        return self.ranked_run.run.results[self.task.name]


@dataclass(frozen=True)
class Verdict:
    """How the runs compare on one use of a user's data, such as searching it by text.

    `best` has the best score, and `is_clear` says whether its lead is more than noise.

    Attributes
    ----------
    suite
        The name of the folder, table or task file that the tasks came from.
    title
        The use in words, such as `Search by text (text to video)`.
    clips
        The number of clips that the scores rest on, or `None` if it is unknown.
    scored_runs
        Each run's score on each of the use's tasks, best first.
    absent
        For each of the table's other runs, the reason why it takes no part.
    unable
        For each absent run whose model cannot serve this use, the modalities that it lacks.
    """

    suite: str
    title: str
    clips: int | None
    scored_runs: Sequence[ScoredRun]
    absent: dict[RankedRun, str]
    unable: dict[RankedRun, set[str]] = field(default_factory=dict)

    @property
    def best(self) -> ScoredRun:
        """The run and task with the best score."""
        return self.scored_runs[0]

    @property
    def rivals(self) -> list[ScoredRun]:
        """The scores of other models than the best or, in a sweep of one model, of its other settings."""

        def model(scored_run: ScoredRun) -> Hashable:
            run = scored_run.ranked_run.run
            return run.model, run.revision, next((record.fingerprint for record in run.records), None)

        others = [each for each in self.scored_runs if model(each) != model(self.best)]
        return others or [each for each in self.scored_runs if each.ranked_run is not self.best.ranked_run]

    @cached_property
    def lead(self) -> Interval | None:
        """The lead of the best over its closest rival. It is `None` without a rival or an interval."""
        return self.best.estimate.lead_over(self.rivals[0].estimate) if self.rivals else None

    @cached_property
    def is_at_baseline(self) -> bool:
        """Whether no score's interval lies wholly on the good side of the baseline.

        It is false where the task has no baseline, or a score has no interval.
        """
        return all(
            each.task.baseline is not None
            and each.estimate.has_interval
            and not each.estimate.is_better_than(each.task.baseline)
            for each in self.scored_runs
        )

    @cached_property
    def is_clear(self) -> bool:
        """Whether the best clearly beats every rival, in a use that is not at the baseline.

        The more equal models compete, the rarer that is, so it needs no correction for their number.
        """
        return bool(self.rivals) and not self.is_at_baseline and all(map(self._beats, self.rivals))

    @cached_property
    def within_noise(self) -> list[ScoredRun]:
        """The other scores that the best does not clearly beat, by the interval that `compare` shows."""
        return [each for each in self.scored_runs[1:] if not self._beats(each)]

    @property
    def contenders(self) -> set[RankedRun]:
        """The run with the best score, and those within noise of it."""
        return {each.ranked_run for each in (self.best, *self.within_noise)}

    @cached_property
    def beaten(self) -> set[RankedRun]:
        """The runs whose every score is clearly below some other score, which need not be the best."""
        unbeaten = {
            each.ranked_run
            for each in (self.best, *self.within_noise)
            if not any(other.estimate.beats(each.estimate) for other in self.scored_runs)
        }
        return {each.ranked_run for each in self.scored_runs} - unbeaten

    @property
    def why_no_interval(self) -> str | None:
        """Why a score of this use has no interval, so that it can have no winner. `None` if all have one."""
        return next(filter(None, (each.estimate.why_no_interval for each in self.scored_runs)), None)

    @cached_property
    def judging(self) -> JudgingProgress | None:
        """How many of all runs' hits are judged, or `None` unless this is a search with grades."""
        pools = [each.estimate.pools for each in self.scored_runs if each.estimate.pools]
        return JudgingProgress.of(pools) if len({len(each.queries) for each in pools}) == 1 else None

    def entry_of(self, ranked_run: RankedRun) -> ScoredRun | None:
        """Return a run's score in this verdict.

        Parameters
        ----------
        ranked_run
            One of the runs of the table that the verdict was made from.

        Returns
        -------
        ScoredRun | None
            Its score, or `None` if it has none. If the run read the clips in several ways, this is its best
            score.
        """
        return next((each for each in self.scored_runs if each.ranked_run is ranked_run), None)

    @property
    def cheapest(self) -> RankedRun | None:
        """The fastest of the contenders, or `None` if the best stands alone or speeds cannot be compared."""
        return fastest_of(self.contenders) if len(self.contenders) > 1 else None

    @property
    def queries(self) -> int | None:
        """The number of scored queries of a judged search, or `None` for any other type of task.

        The noise of such a search comes from its queries, and not from its clips.
        """
        units = self.best.estimate.units
        return len(units.keys) if units and self.best.task.family == JudgedSearch.name else None

    @property
    def has_groups(self) -> bool:
        """Whether clips share their units, so that only clips of new groups or files lessen the noise."""
        units = self.best.estimate.units
        return bool(units and self.clips and 2 * len(units.keys) <= self.clips)

    @property
    def unjudged(self) -> int:
        """The number of hits that remain to be judged. It is 0 once there is a clear winner."""
        return self.judging.hits - self.judging.judged_hits if self.judging and not self.is_clear else 0

    @cached_property
    def more_clips(self) -> int | None:
        """About how many more clips, or queries, would settle a lead of the size that was seen.

        It is `None` if the lead is settled, or too small ever to be.
        """
        as_judged = replace(self.best.estimate, pools=None)
        open_rivals = [each.estimate for each in self.rivals if not as_judged.beats(each.estimate)]
        growth = max(map(as_judged.growth_to_beat, open_rivals), default=0)
        count = self.clips or self.queries
        if not (count and 1 < growth < _HOPELESS_GROWTH):
            return None
        more = (growth - 1) * count
        step = int(10 ** max(floor(log10(more)) - 1, 1))
        return step * ceil(more / step)

    def _beats(self, other: ScoredRun) -> bool:
        """Return whether the whole interval of the best's lead over `other` is above 0."""
        return self.best.estimate.beats(other.estimate)


def fastest_of(ranked_runs: Collection[RankedRun]) -> RankedRun | None:
    """Return the run that encodes the most clips a second.

    Return `None` unless all were timed on the same hardware, and none while that machine was busy.
    """
    costs = [each.cost for each in ranked_runs]
    if len({cost.hardware for cost in costs}) != 1:
        return None
    if any(cost.is_from_busy_machine or not cost.clips_a_second for cost in costs):
        return None
    return max(ranked_runs, key=lambda each: (each.cost.clips_a_second or 0, each.label))


def verdicts(table: ScoreTable) -> list[Verdict]:
    """Say which run is best for each use of a user's data, and whether its lead is more than noise.

    A use, such as search by text, is a set of tasks that differ only in the media that they read.

    Parameters
    ----------
    table
        The scores to judge, from `Results.table` or `score_table`.

    Returns
    -------
    list[Verdict]
        A verdict for each use of each folder or task file. Public tasks get none.

    Examples
    --------
    >>> from mveb_sdk import Results, evaluate_many
    >>> from mveb_sdk.ranking.verdicts import verdicts
    >>> runs = evaluate_many(["org/model"], "starter.zero-shot.v", frames=[1, 3], workers=0)
    >>> (verdict,) = verdicts(Results(runs).table())
    >>> verdict.best.ranked_run.label, verdict.clips, verdict.is_clear
    ('org/model [num_frames=...]', 32, False)
    """
    families = list(group_titles(table.tasks))
    users_tasks = sorted(
        (task for task in table.tasks if task.is_users_data),
        key=lambda task: (task.suite or "", families.index(task.group), "audio" in task.inputs, task.name),
    )
    uses: list[tuple[Hashable, int | None, list[RankedTask]]] = []
    for task in users_tasks:
        holders = [ranked_run for ranked_run in table.ranked_runs if not task.why_unranked(ranked_run.run)]
        if not holders:
            continue
        questions, clips = _questions(holders[0].run.results[task.name])
        key = (task.suite, task.family, task.main_score, _shape(task), questions)
        matching_uses = (
            use
            for use_key, _, use in uses
            if use_key == key and all(other.category != task.category for other in use)
        )
        if use := next(matching_uses, None):
            use.append(task)
        else:
            uses.append((key, clips, [task]))
    return [_verdict(table, tasks, clips) for _, clips, tasks in uses]


def _shape(task: RankedTask) -> str:
    """Return the task's category with its media masked, so that tasks of one use compare equal.

    A use, such as search by text, is a set of tasks that differ only in the media that they read.

    `t2v`, `t2a` and `t2va` all give `t2*`. `a2v` and `v2a` ask different things, so they stay as they are.
    """
    sides = (task.category or "").split("2")
    if len({media_letters(side) for side in sides} - {""}) > 1:
        return "2".join(sides)
    return "2".join("*" * bool(media_letters(side)) + "t" * ("t" in side) for side in sides)


def _plain(value: str | Item | None) -> Hashable:
    """Return an item as its text and the names and spans of its files. Return any other value as it is."""
    if not isinstance(value, Item):
        return value
    return value.text, frozenset((source.name, source.span) for source in value.media.values())


def _questions(result: StoredResult) -> tuple[Hashable, int | None]:
    """Return a key for what the task asks and expects, whatever media it reads, and its number of clips.

    Without predictions the key is the task's name, and the number is `None`.
    """
    rows = [row for entry in stored_predictions(result) or () for row in entry]
    asked = tuple((_plain(row.item), _plain(row.other), _plain(row.expected)) for row in rows)
    clips = {frozenset(item.media.values()) for row in rows for item in anchors(row) if item.media}
    return hash(asked) if rows else result.task, len(clips) or None


def _scored_run(ranked_run: RankedRun, task: RankedTask, use: Sequence[RankedTask]) -> ScoredRun:
    """Return the run's score on one task of a use, with centred queries if that clearly helps."""
    run, centred = ranked_run.run, ranked_run.centred
    as_returned = estimate_of(run.results[task.name])
    if centred and (pair := paired_results(task, run, centred)):
        # Each of the use's tasks is one more chance for centring to seem to help.
        tries = sum(each.name in centred.results for each in use)
        if estimate_of(pair[1]).beats(as_returned, tries):
            return ScoredRun(ranked_run, task, estimate_of(pair[1]), is_centred=True)
    return ScoredRun(ranked_run, task, as_returned)


def _verdict(table: ScoreTable, tasks: Sequence[RankedTask], clips: int | None) -> Verdict:
    """Build the verdict on one use, from every run of `table` that may be ranked on any of its `tasks`.

    A use, such as search by text, is a set of tasks that differ only in the media that they read.
    """
    scored_runs = [
        _scored_run(ranked_run, task, tasks)
        for task in tasks
        for ranked_run in table.ranked_runs
        if not task.why_unranked(ranked_run.run)
    ]
    present = {each.ranked_run for each in scored_runs}
    absent, unable = {}, {}
    for ranked_run in (each for each in table.ranked_runs if each not in present):
        run = ranked_run.run
        nearest_task = min(
            tasks, key=lambda task: (task.name not in run.results, len(task.inputs_lacked_by(run)))
        )
        absent[ranked_run] = nearest_task.why_unranked(run) or ""
        if nearest_task.name not in run.results and (lacking := nearest_task.inputs_lacked_by(run)):
            unable[ranked_run] = lacking
    first = tasks[0]
    is_named = task_titles(table.tasks)[first.name] == first.name
    return Verdict(
        first.suite or table.name,
        f"{use_title(first)}: {first.name}" if is_named else use_title(first),
        clips,
        sorted(scored_runs, key=lambda each: -first.scale.sign * each.estimate.score),
        absent,
        unable,
    )
