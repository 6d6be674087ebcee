"""What a ranking knows about each task, whether it is in the catalogue or only in result files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from mveb_sdk.families.definition import LETTERS
from mveb_sdk.families.lookup import all_families, is_search_by_text
from mveb_sdk.families.retrieval import Retrieval
from mveb_sdk.ranking.metric_choice import Rescored
from mveb_sdk.results.reading import StoredResult, StoredRun
from mveb_sdk.results.record import RANKING_HAS_NO_VECTORS, Record, Scale
from mveb_sdk.results.task_key import TaskKey
from mveb_sdk.tasks.catalogue import catalogue
from mveb_sdk.tasks.lookup import all_tasks
from mveb_sdk.tasks.task import Task
from mveb_sdk.wording import listed

MISSING = "no result: it failed, or was not run"
VECTORS = "vectors"
ESTIMATED = "an estimate (--within)"
# Means by family follow mteb's task types, which split retrieval into three.
_OWN_GROUP = {"Any2AnyReranking": "reranking", "Any2AnyMultilingualRetrieval": "multilingual_retrieval"}


@dataclass(frozen=True)
class RankedTask:
    """One column of a score table: a task, and what a result must have to be ranked on it.

    Attributes
    ----------
    name
        The task's name.
    entries
        The pairs of split and subset that make up its score.
    family
        The task's family, or `other` for a task that is known only from mteb's files.
    category
        The modalities that it reads and compares, in letters, or `None` if they are unknown. For example,
        `t2va` is text to video with sound.
    main_score
        The name of the metric by which it is ranked.
    scale
        The range and direction of that metric.
    without_audio
        The name of the same task without audio, or `None` if there is none.
    catalogued
        The task itself if it is one of the public tasks that the SDK knows, and otherwise `None`.
    known_issues
        The known faults of the task, in words.
    key
        What a result must have measured to be ranked on this task. It is `None` for the public tasks and
        mteb's, whose published results were not all made alike.
    suite
        The name of the user's folder, table or task file that the task came from, or `None`.
    baseline
        The most that a model scores without seeing the answer, or `None` if that is unknown, as for a public
        task.
    baseline_kind
        How the baseline is reached, or `None` if there is none.
    """

    name: str
    entries: frozenset[tuple[str, str]]
    family: str = "other"
    category: str | None = None
    main_score: str = "main score"
    scale: Scale = field(default_factory=Scale)
    without_audio: str | None = None
    catalogued: Task | None = None
    known_issues: Sequence[str] = ()
    key: TaskKey | None = None
    suite: str | None = None
    baseline: float | None = None
    baseline_kind: str | None = None

    @property
    def is_users_data(self) -> bool:
        """Whether the task is made of a user's data, and is not one of the catalogue's or mteb's."""
        return self.key is not None

    @property
    def inputs(self) -> set[str]:
        """The modalities that the task reads, such as `video` and `text`."""
        return {LETTERS[letter] for letter in self.category or "" if letter in LETTERS}

    @property
    def is_search_by_text(self) -> bool:
        """Whether it looks for media with a text alone."""
        return is_search_by_text(self.family, self.category)

    @property
    def metric_label(self) -> str:
        """The task's name, with the title of its metric in brackets."""
        return f"{self.name} ({metric_title(self)})"

    @property
    def group(self) -> str:
        """The group in whose mean the task counts: its family, or one of mteb's other kinds of retrieval."""
        return (
            _OWN_GROUP.get(self.catalogued.task_type or "", self.family) if self.catalogued else self.family
        )

    def difference(self, result: StoredResult) -> str | None:
        """Say how a result measured something else than this column does.

        Only a column of a user's data is checked, and not against a trial or an estimate.

        Parameters
        ----------
        result
            A result of a task with this name.

        Returns
        -------
        str | None
            The difference in words, or `None` if there is none.
        """
        if self.key is None or result.is_partial:
            return None
        return self.key.difference(result.key)

    def inputs_lacked_by(self, run: StoredRun) -> set[str]:
        """Return the modalities that the task reads and a run's model does not take, as far as is known.

        Parameters
        ----------
        run
            The run to ask about.

        Returns
        -------
        set[str]
            The names of the modalities. A ranking that stands in for a model lacks `"vectors"` for any task
            but a search by text.
        """
        if any(record.is_ranking for record in run.records) and not self.is_search_by_text:
            return {VECTORS}
        return self.inputs - set(run.meta.modalities or self.inputs) if run.records else set()

    def why_unranked(self, run: StoredRun) -> str | None:
        """Say why a run cannot be ranked on this task.

        Parameters
        ----------
        run
            The run to ask about.

        Returns
        -------
        str | None
            The reason in words, such as `the model takes no audio`, or `None` if it can be ranked.
        """
        result = run.results.get(self.name)
        if result is None:
            lacking = self.inputs_lacked_by(run)
            if VECTORS in lacking:
                return RANKING_HAS_NO_VECTORS
            return f"the model takes no {' or '.join(sorted(lacking))}" if lacking else MISSING
        if difference := self.difference(result):
            return f"not comparable ({difference})"
        if not self.entries <= result.entries.keys():
            return "a split or subset is missing"
        if result.is_estimate:
            return ESTIMATED
        # On a user's data, results that left out the same bad files are ranked together.
        if result.is_trial or not (result.comparable or self.is_users_data):
            return "not comparable (--limit or --skip-bad)"
        return None if self.has_score(result) else "not comparable (another metric)"

    def has_score(self, result: StoredResult) -> bool:
        """Say whether a result gives a score for this column.

        Parameters
        ----------
        result
            A result of a task with this name.

        Returns
        -------
        bool
            Whether it has every split and subset, and is on this task's scale.
        """
        is_on_scale = (
            not result.record or result.scale.range_and_direction() == self.scale.range_and_direction()
        )
        return is_on_scale and self.entries <= result.entries.keys()

    def score(self, run: StoredRun) -> float:
        """Return a run's score on this task.

        Parameters
        ----------
        run
            A run that has all of the task's splits and subsets.

        Returns
        -------
        float
            The mean of its main score over them.
        """
        return fmean(run.results[self.name].entries[entry] for entry in self.entries)


def ranked_tasks(names: Sequence[str], runs: Sequence[StoredRun]) -> list[RankedTask]:
    """Return a column for each task name, described from the known tasks and the results of `runs`."""
    known = all_tasks()
    return [_ranked_task(name, known.get(name), runs) for name in names]


def columns_named_like(task: RankedTask, runs: Sequence[StoredRun]) -> Iterator[RankedTask]:
    """Yield `task`, and then a further column for each other data or definition run under its name."""
    yield task
    others = [run for run in runs if task.name in run.results and task.difference(run.results[task.name])]
    if others:
        yield from columns_named_like(ranked_tasks([task.name], others)[0], others)


def _newest_key(results: Sequence[StoredResult]) -> TaskKey | None:
    """Return the key of the newest result, or `None` if none records a task version.

    A trial or an estimate decides only if there is nothing else. A key with an unknown definition would agree
    with any other, so it comes last.
    """
    deciding = [result for result in results if not result.is_partial] or results
    recorded = [result for result in deciding if result.key.version is not None]
    newest = max(recorded, key=lambda each: (each.key.definition is not None, each.date), default=None)
    if newest and newest.is_partial:
        return newest.key._replace(subset=None)
    return newest.key if newest else None


def _ranked_task(name: str, known: Task | None, runs: Sequence[StoredRun]) -> RankedTask:
    """Build the column for the task `name`, from the catalogue if the task is there.

    Otherwise it comes from the results that agree with the newest key, or else from `known`, the
    registered task of that name.
    """
    results = [run.results[name] for run in runs if name in run.results]
    known_issues = known.known_issues if known else ()
    if catalogued := catalogue().get(name):
        partner = catalogued.audio_partner
        metric = next((each.metric for each in results if isinstance(each, Rescored)), catalogued.metric)
        return RankedTask(
            name,
            frozenset((catalogued.definitions["v1"].split, subset) for subset in catalogued.subsets),
            catalogued.family,
            catalogued.category,
            metric.name,
            Scale.of(metric),
            partner.task if partner and partner.this_is == "va" else None,
            catalogued,
            known_issues,
        )
    key = _newest_key(results)
    if key:
        results = [result for result in results if not key.difference(result.key)]
    entries = frozenset(entry for result in results for entry in result.entries)
    records = [result.record for result in results if result.record]
    facts = records[0] if records else known
    if not facts:
        return RankedTask(name, entries)
    scale = facts.scale if isinstance(facts, Record) else Scale.of(facts.metric)
    without_audio = next(
        (each.without_audio for each in [*records, known] if each and each.without_audio), None
    )
    suite = next((record.suite for record in records if record.suite), None)
    baselines = (record.chance[facts.main_score] for record in records if facts.main_score in record.chance)
    baseline = next(baselines, None)
    baseline_kind = next((record.chance_by for record in records if record.chance_by), None)
    return RankedTask(
        name,
        entries,
        facts.family,
        facts.category,
        facts.main_score,
        scale,
        without_audio,
        None,
        known_issues,
        key,
        suite,
        baseline,
        baseline_kind,
    )


def group_titles(tasks: Sequence[RankedTask]) -> dict[str, str]:
    """Return the heading of each group that the tasks belong to, in the order of the families."""
    titles = {name: family.title for name, family in all_families().items()}
    groups = sorted({task.group for task in tasks})
    ordered = dict.fromkeys([*(name for name in titles if name in groups), *groups])
    return {group: titles.get(group) or group.replace("_", " ").capitalize() for group in ordered}


def _words(letters: str) -> str:
    """Spell out a category's letters as a list in words: `va` becomes "video and sound"."""
    return listed([LETTERS[letter] for letter in letters if letter in LETTERS]).replace("audio", "sound")


def media_letters(letters: str) -> str:
    """Return the letters that stand for video, audio or images, each once: `t2va` gives `va`."""
    return "".join(dict.fromkeys(letter for letter in letters if LETTERS.get(letter, "text") != "text"))


def media_used(task: RankedTask) -> str:
    """Return the media that the task reads, in words, such as "video and sound"."""
    return _words(media_letters(task.category or ""))


def _direction(task: RankedTask) -> str | None:
    """Return the task's direction, such as "text to video", or `None` if its family makes that plain."""
    query, _, target = (task.category or "").partition("2")
    is_needed = task.family == Retrieval.name or not media_letters(query)
    return f"{_words(query)} to {_words(target)}" if is_needed and target else None


def _family_title(task: RankedTask) -> str:
    """Return the title of the group in whose mean the task counts, which is usually its family."""
    return group_titles([task])[task.group]


def use_title(task: RankedTask) -> str:
    """Return the title of the use that the task stands for, such as "Search by text (text to video)".

    A use is one thing that a user does with the data. The title names the media only as a part of a
    direction.
    """
    direction = _direction(task)
    if task.family == Retrieval.name and (task.category or "").startswith("t2"):
        return f"Search by text ({direction})"
    return f"{_family_title(task)} ({direction})" if direction else _family_title(task)


def task_titles(tasks: Sequence[RankedTask]) -> dict[str, str]:
    """Return the title to show for each task, by name.

    A task that was made from a folder gets a title in words. A task that a person named keeps its name, and
    so do two tasks whose titles would be the same.
    """
    suites = {task.suite for task in tasks}
    titles = {}
    for task in tasks:
        title = use_title(task) + ("" if _direction(task) else f" on {media_used(task)}")
        has_generated_name = task.suite and task.name.startswith(f"{task.suite}.")
        if not has_generated_name:
            title = task.name
        elif len(suites) > 1:
            title = f"{task.suite}: {title}"
        titles[task.name] = title
    counts = Counter(titles.values())
    return {name: title if counts[title] == 1 else name for name, title in titles.items()}


def plain_metric_title(task: RankedTask) -> str:
    """Return the title of the task's main metric."""
    family = all_families().get(task.family)
    metric = family.metric(task.main_score) if family else None
    return (metric and metric.title) or task.main_score


def metric_title(task: RankedTask) -> str:
    """Return the title of the task's main metric, with a note if lower is better."""
    return task.scale.describe(plain_metric_title(task))
