"""`Results`: runs in memory or on disk, as tables, as advice and as the report."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mveb_sdk.encoders.spec import checked, checked_list
from mveb_sdk.errors import UsageError, unknown_name
from mveb_sdk.files import local_path
from mveb_sdk.ranking.compare import compare
from mveb_sdk.ranking.gate import gate
from mveb_sdk.ranking.leaderboard import leaderboard, ranked_order
from mveb_sdk.ranking.metric_choice import Rescored, with_metric
from mveb_sdk.ranking.run_names import run_named
from mveb_sdk.ranking.score_table import ScoreTable, score_table
from mveb_sdk.ranking.slices import slices
from mveb_sdk.ranking.verdicts import verdicts
from mveb_sdk.report.by_task import metric_columns
from mveb_sdk.report.comparison import described
from mveb_sdk.report.estimate_tables import estimates_table
from mveb_sdk.report.leaderboard_tables import item_interval, ranking_table, task_scores_table
from mveb_sdk.report.listing import Cells
from mveb_sdk.report.overview import Overview, cost_table, overview
from mveb_sdk.report.slice_tables import slice_table
from mveb_sdk.report.verdict_text import verdict_table
from mveb_sdk.results.in_memory import FinishedRun, stored_runs
from mveb_sdk.results.published import read_published
from mveb_sdk.results.reading import StoredRun, merge_runs, read_results
from mveb_sdk.wording import abridged, counted

if TYPE_CHECKING:
    from pandas import DataFrame


class Results:
    """Compare the results of one or more runs, as DataFrames, as advice and as an HTML report.

    Give it the runs that `evaluate` or `evaluate_many` returned, or call `Results.load` for results on disk.
    No model is loaded. Printing it shows the `overview`.

    In the DataFrames, scores are fractions, as in the result files: 0.5 is what the report shows as 50.0. A
    value that is missing is `None` or NaN, and pandas' `isna` finds both. A training run appears with its
    best step. Experiments beside a main run, such as controls and smaller vectors, appear only in `compare`
    and in the report.

    Parameters
    ----------
    runs
        A `Run`, a run that `read_results` returned, or a list of them.
    benchmark
        The benchmark whose tasks are shown and ranked, such as `"mveb-text-video"`.
    tasks
        A task's name, or a list of names, in which `*` matches any text. They are added to the benchmark's
        tasks. With neither, the tables have every task of your own runs.
    metric
        A metric to use in place of each task's main score, by its name or its title, such as
        `"hit_rate_at_1"` or `"R@1"`. Tasks that lack it are left out. The manual's page on scoring lists the
        metrics of each family.

    Attributes
    ----------
    runs
        All runs, experiments included, as a list of `StoredRun`.

    Raises
    ------
    UsageError
        If an argument has the wrong type, if the runs hold no result, or if no result has `metric`. The names
        in `benchmark` and `tasks` are checked by the methods that use them.

    Examples
    --------
    >>> import numpy as np
    >>> from mveb_sdk import ModelSpec, Results, Sampling, evaluate_many
    >>> class Colour:
    ...     spec = ModelSpec(name="me/colour", modalities={"video"}, sampling=Sampling(num_frames=2))
    ...     def encode_video(self, clips, context):
    ...         return np.stack([clip.frames.mean(axis=(0, 1, 2)) for clip in clips])
    >>> class Blind:
    ...     spec = Colour.spec.replace(name="me/blind")
    ...     def encode_video(self, clips, context):
    ...         return np.random.default_rng(0).normal(size=(len(clips), 3))
    >>> runs = evaluate_many([Colour(), Blind()], "starter.classification.v", workers=0)
    >>> results = Results(runs)
    >>> results
    <Results: 2 runs of me/colour, me/blind on 1 task>
    >>> results.leaderboard()[["rank", "model"]]
       rank      model
    0     1  me/colour
    1     2   me/blind
    >>> scores = results.scores().set_index("model")
    >>> bool(scores.score["me/colour"] > scores.baseline["me/colour"])
    True
    """

    def __init__(
        self,
        runs: FinishedRun | StoredRun | Iterable[FinishedRun | StoredRun],
        *,
        benchmark: str | None = None,
        tasks: str | Sequence[str] = (),
        metric: str | None = None,
    ) -> None:
        self._benchmark: str | None = checked("benchmark", benchmark, str | None)
        self._tasks: list[str] = checked_list("tasks", tasks, str)
        self._metric: str | None = checked("metric", metric, str | None)
        self.runs = stored_runs(runs)
        if not self.runs:
            raise UsageError("These runs hold no result.")
        if metric:
            self.runs = with_metric(self.runs, metric)

    @classmethod
    def load(
        cls,
        *folders: str | Path,
        published: str | Path | None = None,
        exclude: str | Sequence[str] = (),
        benchmark: str | None = None,
        tasks: str | Sequence[str] = (),
        metric: str | None = None,
    ) -> Results:
        """Read the results that are stored in folders, and any published results.

        Parameters
        ----------
        *folders
            The folders that `evaluate` wrote as its `output`, or that mteb wrote. Give each as an argument of
            its own, not in a list.
        published
            The path or git URL of published results to rank beside yours. The public ones are at
            `mveb_sdk.results.published.PUBLIC_RESULTS`. A URL is fetched once, which needs git.
        exclude
            The full name of a model to leave out, or a list of names, in which `*` matches any text.
        benchmark
            The benchmark whose tasks are shown and ranked, such as `"mveb-text-video"`.
        tasks
            A task's name, or a list of names, in which `*` matches any text. They are added to the
            benchmark's tasks. With neither, the tables have every task of your own runs.
        metric
            A metric to use in place of each task's main score, by its name or its title, such as
            `"hit_rate_at_1"` or `"R@1"`. Tasks that lack it are left out.

        Returns
        -------
        Results
            The results of all runs that were found.

        Raises
        ------
        UsageError
            If neither a folder nor `published` is given, if a folder is missing or holds no result, if a name
            in `exclude` matches no model, or if no result has `metric`.
        StorageError
            If a result has a newer format than this release reads.

        Examples
        --------
        >>> import numpy as np
        >>> from mveb_sdk import ModelSpec, Results, Sampling, evaluate
        >>> class Colour:
        ...     spec = ModelSpec(name="me/colour", modalities={"video"}, sampling=Sampling(num_frames=2))
        ...     def encode_video(self, clips, context):
        ...         return np.stack([clip.frames.mean(axis=(0, 1, 2)) for clip in clips])
        >>> run = evaluate(Colour(), "starter.classification.v", output="out", workers=0)
        >>> Results.load("out")
        <Results: 1 run of me/colour on 1 task>
        """
        runs = read_runs(folders, published, exclude)
        return cls(runs, benchmark=benchmark, tasks=tasks, metric=metric)

    def run(self, name: str) -> StoredRun:
        """Find one run by its name.

        Parameters
        ----------
        name
            A label from the column `model` of any table, or a model's name with an optional `@revision` and
            `:setting=value`, such as `"xclip-base-patch32:precision=int8"`. The organisation may be left out.
            Of several runs that fit, the one with no further settings is taken.

        Returns
        -------
        StoredRun
            The run. Its `results` has the stored result of each task, by the task's name.

        Raises
        ------
        UsageError
            If the name fits no run, or several.
        """
        return run_named(self.runs, checked("name", name, str))

    def table(self, all_steps: bool = False) -> ScoreTable:
        """Return the scores on the chosen tasks, in the form that the functions of `mveb_sdk.ranking` take.

        For a DataFrame, call `scores` or `by_task`.

        Parameters
        ----------
        all_steps
            Whether every step of a training run gets a row, and not only its best.

        Returns
        -------
        ScoreTable
            The runs as `ranked_runs`, the `tasks`, and `scores` as an array of runs by tasks.

        Raises
        ------
        UsageError
            If `benchmark` or `tasks` is unknown, or no run has any of those tasks.
        """
        all_steps = checked("all_steps", all_steps, bool)
        table = score_table(self.runs, self._benchmark, self._tasks, all_steps)
        is_rescored = any(
            isinstance(result, Rescored) for run in self.runs for result in run.results.values()
        )
        return table.held() if self._metric or is_rescored else table

    def scores(self, by: str | None = None) -> DataFrame:
        """Return each run's score on each task, with its 95% interval.

        The interval says how far the score could move on other clips from the same source. For an estimate
        from `within`, it says where the full score lies. It is missing where there are no predictions, as in
        published results.

        Parameters
        ----------
        by
            A column of your table of clips, such as `"camera"`. Each task is then scored on each slice: the
            items that share one value of that column.

        Returns
        -------
        DataFrame
            A row for each run and task, or with `by` for each run, task and slice. The index counts from 0.

            - `model`: the run's label, which is the model's name and whatever tells this run from the others.
            - `task`: the task's name.
            - `<by>` (only with `by`): the slice's value. The column has the name that you gave, or is called
              `value` if another column here has that name.
            - `metric`: the name of the metric. Without `by`, it adds "lower is better" where that is so.
            - `score`: the score.
            - `low`, `high`: the ends of the interval.
            - `baseline` (only without `by`): the most that a model scores without seeing the answer. Public
              tasks have none.
            - `note` (only without `by`): why the result cannot be ranked. It is missing if it can.
            - `items` (only with `by`): the number of items in the slice.
            - `is_weak` (only with `by`): whether the run does clearly worse on the slice than on the whole
              task.

        Raises
        ------
        UsageError
            If no run has any of the chosen tasks, or if no result has the column `by`.
        """
        table = self.table()
        if checked("by", by, str | None) is None:
            rows = [{**row, "baseline": row["chance"]} for row in task_scores_table(table).rows]
            return _frame(rows, "model", "task", "metric", "score", "interval", "baseline", "note")
        slice_rows = slice_table(table, slices(table, by), "").rows
        frame = _frame(
            slice_rows, "model", "task", "value", "metric", "score", "interval", "items", "is_weak"
        )
        return frame if by in frame else frame.rename(columns={"value": by})

    def by_task(self, metrics: str | Sequence[str] = ()) -> DataFrame:
        """Return the numbers for a paper's table: models by tasks, with intervals.

        For the finished table, run `mveb-sdk leaderboard --format latex` on the output folder.

        Parameters
        ----------
        metrics
            A metric's name or title, or a list of them, such as `["R@1", "R@5"]`. Each task gets those that
            it has. By default each task has its main score.

        Returns
        -------
        DataFrame
            A row for each run, best first. The index is called `model`, and holds the runs' labels. The
            columns have three levels: `task` (its name), `metric` (its title), and an unnamed level with
            these values:

            - `score`: the score, or NaN if the run has none that may be ranked.
            - `low`, `high`: the ends of its 95% interval, or NaN if there is none.

        Raises
        ------
        UsageError
            If no run has any of the chosen tasks, or if no task has one of `metrics`.

        Examples
        --------
        >>> import numpy as np
        >>> from mveb_sdk import ModelSpec, Results, Sampling, evaluate
        >>> class Colour:
        ...     spec = ModelSpec(name="me/colour", modalities={"video"}, sampling=Sampling(num_frames=2))
        ...     def encode_video(self, clips, context):
        ...         return np.stack([clip.frames.mean(axis=(0, 1, 2)) for clip in clips])
        >>> run = evaluate(Colour(), "starter.classification.v", workers=0)
        >>> table = Results(run).by_task()
        >>> float(table.loc["me/colour", ("starter.classification.v", "Balanced accuracy", "score")])
        0...
        """
        import pandas

        table = self.table()
        runs = ranked_order(table)
        cells: dict[tuple[str, str, str], Sequence[float | None]] = {}
        for column in metric_columns(table, checked_list("metrics", metrics, str)):
            intervals = {run: item_interval(result) for run, result in column.results.items()}
            lows, highs = zip(*(intervals.get(run) or (None, None) for run in runs), strict=True)
            parts = {"score": [column.scores.get(run) for run in runs], "low": lows, "high": highs}
            cells |= {(column.task.name, column.metric, part): values for part, values in parts.items()}
        frame = pandas.DataFrame(cells, pandas.Index([run.label for run in runs], name="model"), dtype=float)
        return frame.rename_axis(columns=["task", "metric", None])

    def card(self, model: str | None = None, metrics: str | Sequence[str] = ()) -> str:
        """Return a model card for the Hugging Face Hub, with one run's scores.

        The card calls a local checkpoint by the name of its file or folder. Edit that name in the text.

        Parameters
        ----------
        model
            The run that the card is about, named as for `run`. It is needed only if there are several runs of
            your own.
        metrics
            A metric's name or title, or a list of them. By default each task has its main score.

        Returns
        -------
        str
            Markdown to save as `README.md`. It has the run's scores as `model-index` metadata, and a table of
            all runs. Its scores are out of 100.

        Raises
        ------
        UsageError
            If `model` is needed and missing, or fits no run or several. Also if the run has no score that may
            be ranked, or if no task has one of `metrics`.
        """
        from mveb_sdk.report.card import model_card

        model = checked("model", model, str | None)
        return model_card(self.table(), model, checked_list("metrics", metrics, str))

    def leaderboard(self) -> DataFrame:
        """Rank the runs by Borda points: on each task, one point for each run beaten and half a point for a
        tie.

        A ranking has only the runs with a score on all of its tasks. On your own data, the main ranking is
        followed by further ones: on the tasks with sound, and on those that only some runs have.

        The intervals say how far a mean or a rank could move. On your own data that is with other clips, and
        on public tasks with other tasks. They are missing for a single public task, and for your own data
        without predictions.

        Returns
        -------
        DataFrame
            A row for each ranking and run, best first within each ranking. The index counts from 0.

            - `ranking`: the name of the ranking.
            - `rank`: the place, from 1. Runs with equal points share one.
            - `model`: the run's label, which is the model's name and whatever tells this run from the others.
            - `borda`: the Borda points.
            - `mean`: the mean score over the ranking's tasks. Among several tasks, it leaves out those with a
              scale of their own, such as an error in seconds.
            - `mean_low`, `mean_high`: the ends of the mean's 95% interval.
            - `rank_low`, `rank_high`: the best and the worst rank that the data cannot rule out, at 95%
              confidence.

        Raises
        ------
        UsageError
            If `benchmark` or `tasks` is unknown, or no run has any of those tasks.
        """
        board = leaderboard(self.table())
        rows = [
            {**row, "ranking": part.table.name}
            for part in (board, *board.apart)
            for row in ranking_table(part).rows
        ]
        return _frame(rows, "ranking", "rank", "model", "borda", "mean", "mean_interval", "rank_interval")

    def estimates(self) -> DataFrame:
        """Return the estimated mean of each run that was evaluated with `within`, and where it would rank.

        Such a run scored only a sample of the clips, so `leaderboard` leaves it out.

        Returns
        -------
        DataFrame
            A row for each such run, and no row if there is none. The index counts from 0.

            - `model`: the run's label, which is the model's name and whatever tells this run from the others.
            - `tasks`: the number of tasks with an estimate.
            - `mean`: the estimate of the mean score over those tasks.
            - `mean_low`, `mean_high`: the ends of the 95% interval in which the full run's mean lies.
            - `rank_low`, `rank_high`: the best and the worst rank that the full run could get. They are
              missing unless it has an estimate for every task of a public ranking.

        Raises
        ------
        UsageError
            If `benchmark` or `tasks` is unknown, or no run has any of those tasks.
        """
        rows = estimates_table(leaderboard(self.table())).rows
        return _frame(rows, "model", "tasks", "mean", "mean_interval", "rank_interval")

    def verdicts(self) -> DataFrame:
        """Say which model is best for each use of your own data, and whether its lead is more than noise.

        A use, such as search by text, is a set of tasks that differ only in the media that they read. Public
        tasks get no verdict.

        Returns
        -------
        DataFrame
            A row for each use. The index counts from 0.

            - `suite`: the name of the folder or task file that the tasks come from.
            - `use`: the title of the use, such as "Classification".
            - `model`: the label of the run with the best score.
            - `score`: that score.
            - `baseline`: the most that a model scores without seeing the answer.
            - `is_clear`: whether that run clearly beats every rival. It is false if there is no rival.
            - `is_at_chance`: whether no run is clearly better than the baseline.
            - `runner_up`: the name of the best rival, if there is one.
            - `lead`: by how much the best score is better than the runner-up's.
            - `lead_low`, `lead_high`: the ends of the lead's 95% interval.
            - `within_noise`: a list of the names of the runs whose score the best does not clearly beat.
            - `more_clips`: about how many more clips, or queries of a judged search, would settle a lead of
              this size. It is missing if the lead is settled, or too small ever to be.
            - `unjudged`: how many hits of a judged search remain to be judged. It is 0 for other tasks, and
              once there is a clear winner.
            - `verdict`: all of this in a few sentences.
            - `is_centered`: whether the best score is that with centred queries, which counts where it is
              clearly the better one.

        Raises
        ------
        UsageError
            If `benchmark` or `tasks` is unknown, or no run has any of those tasks.
        """
        rows = [{**row, "baseline": row["chance"]} for row in verdict_table(verdicts(self.table())).rows]
        lead_keys = (
            "runner_up",
            "lead",
            "lead_interval",
            "within_noise",
            "more_clips",
            "unjudged",
            "verdict",
        )
        return _frame(
            rows,
            "suite",
            "use",
            "model",
            "score",
            "baseline",
            "is_clear",
            "is_at_chance",
            *lead_keys,
            "is_centered",
        )

    def costs(self) -> DataFrame:
        """Return what each run costs in size, storage and time.

        Times are those of the model alone, without decoding. A figure that the results do not record is
        missing.

        Returns
        -------
        DataFrame
            A row for each run, in the order of `leaderboard`. The index counts from 0.

            - `model`: the run's label, which is the model's name and whatever tells this run from the others.
            - `parameters`: the model's number of parameters.
            - `bytes_a_clip`: the bytes that one clip's vector takes.
            - `clips_a_second`: how many clips the model encodes in a second.
            - `query_seconds`: the seconds for one short text, alone in its batch.
            - `encoding_seconds`: the seconds for encoding each input of the chosen tasks once. In mteb's
              results, it is the time of the whole tasks.
            - `hardware`: the processor or GPU on which the model was timed.
            - `is_from_busy_machine`: whether other processes held the run up. If so, do not compare its
              times.

        Raises
        ------
        UsageError
            If `benchmark` or `tasks` is unknown, or no run has any of those tasks.
        """
        times = ("clips_a_second", "query_seconds", "encoding_seconds", "hardware", "is_from_busy_machine")
        return _frame(cost_table(self.table()).rows, "model", "parameters", "bytes_a_clip", *times)

    def compare(
        self,
        a: str | FinishedRun | StoredRun,
        b: str | FinishedRun | StoredRun,
        *,
        by: str | None = None,
        margin: float | None = None,
    ) -> DataFrame:
        """Compare run `b` with run `a` on each task, and say whether the difference is more than noise.

        It covers every task that either run has, whatever `benchmark` and `tasks` were chosen. A `metric`
        does apply, and leaves out the tasks that lack it.

        To gate a release, give a `margin`. The release passes only if every row's `gate` is `"passed"` or
        `"not gated"`.

        Parameters
        ----------
        a
            The run to compare against, such as the model in use. Give a name as for `run`, or the run itself.
        b
            The other run, such as the model that may replace it.
        by
            A column of your table of clips, such as `"camera"`. The runs are then also compared on each
            slice: the items that share one value of that column.
        margin
            The points that `b` may lose on any task or slice. Unlike the scores, it is out of 100: give 2 to
            allow a difference of -0.02. It adds the column `gate`.

        Returns
        -------
        DataFrame
            A row for each task, and after those a row for each task and slice. The index counts from 0.

            - `task`: the task's name.
            - `<by>` (only with `by`): the slice's value, which is missing in the row of a whole task. The
              column has the name that you gave, or is called `value` if another column here has that name.
            - `a`, `b`: the two scores.
            - `difference`: `b - a`. It is missing unless both runs scored the same items.
            - `low`, `high`: the ends of the difference's 95% interval, paired by clip.
            - `better`: `"a"` or `"b"`. It is missing if the interval is missing or includes 0.
            - `note`: why the difference or its interval is missing.
            - `gate` (only with `margin`): `"passed"` if the whole interval shows a loss of less than the
              margin. `"failed"` if it shows a greater loss, or if `b` has no comparable result. `"not gated"`
              for a task that only `b` has, and otherwise `"undecided"`.

        Raises
        ------
        UsageError
            If a name fits no run or several, or if no result has the column `by`. Without `margin`, also if
            the runs share no task. With it, also if it is negative, if `a` and `b` are the same run, or if
            one was evaluated with `limit` or `within` or left out bad files.

        Examples
        --------
        >>> import numpy as np
        >>> from mveb_sdk import ModelSpec, Results, Sampling, evaluate_many
        >>> class Colour:
        ...     spec = ModelSpec(name="me/colour", modalities={"video"}, sampling=Sampling(num_frames=2))
        ...     def encode_video(self, clips, context):
        ...         return np.stack([clip.frames.mean(axis=(0, 1, 2)) for clip in clips])
        >>> class Blind:
        ...     spec = Colour.spec.replace(name="me/blind")
        ...     def encode_video(self, clips, context):
        ...         return np.random.default_rng(0).normal(size=(len(clips), 3))
        >>> runs = evaluate_many([Colour(), Blind()], "starter.classification.v", workers=0)
        >>> table = Results(runs).compare("blind", "colour", margin=2)
        >>> table[["task", "difference", "gate"]]
                               task  difference    gate
        0  starter.classification.v       0...  passed
        """
        first, second = (self.run(each) if isinstance(each, str) else each for each in (a, b))
        comparison = compare(
            first,
            second,
            by=checked("by", by, str | None),
            metric=self._metric,
            needs_shared_task=margin is None,
        )
        rows = [{"value": None, **described(each)} for each in (*comparison.tasks, *comparison.slices)]
        keys = ["task", *(["value"] if by else []), "a", "b", "difference", "interval", "better", "note"]
        frame = _frame(rows, *keys)
        if margin is not None:
            frame["gate"] = [str(outcome) for _, outcome in gate(comparison, margin).outcomes]
        return frame.rename(columns={"value": by}) if by and by not in frame else frame

    def report(
        self,
        path: str | Path = "report.html",
        *,
        mistakes: int = 4,
        show_outside: bool = False,
        by: str | None = None,
        title: str = "Video embedding results",
    ) -> Path:
        """Write the report: one HTML file with advice, leaderboards, plots and the worst mistakes.

        The page needs no network. It covers the chosen `benchmark` and `tasks`, or with neither it has a
        leaderboard for each folder and each complete benchmark. It says why any panel cannot be made.

        Parameters
        ----------
        path
            The file to write or replace, which must end in `.html` or `.htm`. An existing folder gets
            `report.html`.
        mistakes
            How many of the worst mistakes to show for each task, with frames and captions. The default is
            4. With 0, the page shows no frame or caption.
        show_outside
            Whether to show frames of files that lie outside the data folder.
        by
            A column of your table of clips, such as `"camera"`, among whose values the page looks for each
            model's weak spots. By default it takes the columns that `evaluate` was given as `by`.
        title
            The page's heading.

        Returns
        -------
        Path
            The absolute path of the file.

        Raises
        ------
        UsageError
            If `path` has another ending, if no run has any of the chosen tasks, or if no result has the
            column `by`.
        StorageError
            If the file cannot be written.

        Examples
        --------
        >>> import numpy as np
        >>> from mveb_sdk import ModelSpec, Results, Sampling, evaluate
        >>> class Colour:
        ...     spec = ModelSpec(name="me/colour", modalities={"video"}, sampling=Sampling(num_frames=2))
        ...     def encode_video(self, clips, context):
        ...         return np.stack([clip.frames.mean(axis=(0, 1, 2)) for clip in clips])
        >>> run = evaluate(Colour(), "starter.classification.v", workers=0)
        >>> Results(run).report("colour.html", mistakes=0).name
        'colour.html'
        """
        from mveb_sdk.report.page import write_report

        file = local_path(path)
        file = file / "report.html" if file.expanduser().is_dir() else file
        if file.suffix.lower() not in (".html", ".htm"):
            raise UsageError(f"The report is one HTML file, so end {file} in .html.")
        choice: dict[str, Any] = {"benchmark": self._benchmark, "tasks": self._tasks}
        return write_report(
            self.runs, file, mistakes=mistakes, show_outside=show_outside, by=by, title=title, **choice
        )

    @cached_property
    def overview(self) -> Overview:
        """The summary that printing these results shows: scores, costs and advice for up to six runs.

        Its `lines(width)` returns it as lines of text, and its `notes` are the sentences below the table.
        """
        table = self.table()
        return overview(table, verdicts(table))

    @property
    def advice(self) -> str | None:
        """A few sentences on which model to choose for your own data, or on what it would take to decide.

        It is `None` unless there are several runs to choose from. Public tasks give no advice: see
        `leaderboard`.
        """
        return self.overview.advice

    def __str__(self) -> str:
        return "\n".join(self.overview.lines()) or repr(self)

    def __repr__(self) -> str:
        models = list(dict.fromkeys(run.model for run in self.runs))
        tasks = counted(len({task for run in self.runs for task in run.results}), "task")
        return f"<Results: {counted(len(self.runs), 'run')} of {abridged(models)} on {tasks}>"

    def _repr_html_(self) -> str:
        """Return the overview as HTML, for a notebook to show."""
        from mveb_sdk.pages import page_templates

        return (
            page_templates(__package__)
            .get_template("notebook.html")
            .render(overview=self.overview, name=repr(self))
        )


def read_runs(
    folders: Sequence[str | Path],
    published: str | Path | None,
    exclude: str | Sequence[str],
    refresh: bool = False,
    tasks: Collection[str] | None = None,
) -> list[StoredRun]:
    """Read the runs in `folders` and any published ones, without the models that match `exclude`.

    With `tasks`, only those tasks' files are read. `refresh` fetches the published results again. Raise
    `UsageError` if no source is given, or if a pattern in `exclude` matches no model.
    """
    paths = checked_list("folders", folders, str | Path)
    published = checked("published", published, str | Path | None)
    patterns = checked_list("exclude", exclude, str)
    if not paths and published is None:
        raise UsageError("Name a folder of results, or pass --published.")
    runs = read_results(*paths, tasks=tasks)
    if published is not None:
        runs = merge_runs([*runs, *read_published(published, tasks=tasks, refresh=refresh)])
    names = {run.model for run in runs}
    for pattern in patterns:
        matched = {name for name in names if name == pattern or fnmatchcase(name, pattern)}
        if not matched:
            raise unknown_name("model", pattern, names, "--exclude matches none of these results.")
        runs = [run for run in runs if run.model not in matched]
    return runs


def _frame(rows: Sequence[Cells], *keys: str) -> DataFrame:
    """Return a DataFrame of the rows, with a column for each of `keys`.

    The column `model` holds the run's label, which tells a model's runs apart. An interval becomes two
    columns, whose names end in `low` and `high`.
    """
    import pandas

    columns: dict[str, list[Any]] = {}
    for key in keys:
        values = [row["label" if key == "model" else key] for row in rows]
        if key.endswith("interval"):
            for end, name in enumerate(("low", "high")):
                columns[key.removesuffix("interval") + name] = [
                    interval[end] if interval else None for interval in values
                ]
        else:
            columns[key] = values
    return pandas.DataFrame(columns)
