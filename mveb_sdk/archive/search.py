"""The function `search`, which finds each model's best clips in a folder for texts or example clips."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from mveb_sdk.archive.clips import Archive, clip_name
from mveb_sdk.archive.command import verdict_command
from mveb_sdk.archive.hits import Variant, clips_in, hits_by_vectors, hits_in_file, name_in, variants
from mveb_sdk.archive.judgements import Judgements, read_judgements
from mveb_sdk.archive.page import Hit, Notes, check_page, write_page
from mveb_sdk.archive.queries import check_worth_judging, query_items, query_label
from mveb_sdk.archive.rankers import Ranker, rankers_of, search_tasks
from mveb_sdk.archive.vectors import Index, SearchVectors
from mveb_sdk.data.item import Item
from mveb_sdk.encoders import Encoder
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.encoders.spec import Schema, one_or_several
from mveb_sdk.errors import UsageError
from mveb_sdk.external.ranking_file import RankingFile
from mveb_sdk.external.ranking_tables import is_written_ranking, write_ranking
from mveb_sdk.external.shape import Shape
from mveb_sdk.external.vector_file import VectorFile, context_cell
from mveb_sdk.families.problem import POOL_DEPTH
from mveb_sdk.footage.tables.unused import describe_traits, describe_unused_files
from mveb_sdk.footage.tasks.folder import folder_root
from mveb_sdk.models.model import Model
from mveb_sdk.rules import Rules
from mveb_sdk.runner.experiments import Experiment, build_experiments, models_of
from mveb_sdk.runner.options import SearchOptions, refuse_other_options
from mveb_sdk.runner.pipeline import Pipeline, check_devices
from mveb_sdk.runner.settings import Settings
from mveb_sdk.wording import abridged, some

logger = logging.getLogger(__name__)

WINDOW_SECONDS = 10.0


class SearchArguments(Schema):
    """The validated arguments of `search`."""

    texts: tuple[str, ...]
    like: tuple[Path, ...]
    top: PositiveInt
    window: NonNegativeFloat | None
    judged: Path | None
    output: Path | None
    ranking: Path | None
    sound: bool | None


@dataclass
class Found:
    """The result of `search`.

    Attributes
    ----------
    hits
        Each model's hits, ordered by query, then by model, then best first. Those that a model finds with a
        video's sound too, or in another variant, are only on the page.
    clips
        How many clips were searched. Each window of a long file counts.
    encoded
        How many vectors of the folder's clips a model made. The rest came from the cache.
    bad_files
        One message for each file that could not be read.
    page
        The path of the page, if one was written.
    to_judge
        How many hits on the page have no judgement yet.
    left_out
        The names of the folder's files that were not searched, including those that cannot be read.
    """

    hits: list[Hit] = field(repr=False)
    clips: int
    encoded: int
    bad_files: list[str]
    page: Path | None = None
    to_judge: int = 0
    left_out: list[str] = field(default_factory=list, repr=False)


def search(
    models: str | Model | Encoder | Sequence[str | Model | Encoder],
    data: str | Path,
    queries: str | Sequence[str] = (),
    *,
    like: str | Path | Sequence[str | Path] = (),
    top: int = POOL_DEPTH,
    window: float | None = None,
    judged: str | Path | None = None,
    page: str | Path | None = None,
    ranking: str | Path | None = None,
    show_outside: bool = False,
    sound: bool | None = None,
    **options: Unpack[SearchOptions],
) -> Found:
    """Find each model's best clips in a folder, for texts or for example files.

    The folder needs no labels. Its videos are searched, or else its sounds, or else its images. Other files,
    and those that cannot be read, are left out with a warning.

    Parameters
    ----------
    models
        One model as `evaluate` takes it, or a list of them.
    data
        The folder to search.
    queries
        The texts to search for.
    like
        Example files. Each is a query for clips that are like it.
    top
        How many hits each model gives for each query. The default is the ten that `evaluate` scores.
    window
        A length in seconds, by default 10. A clip over three times as long is searched in windows of at most
        this length. With 0, every clip is searched whole.
    judged
        A table of judgements that an earlier page saved. Its queries are searched too.
    page
        Where to write the page that shows the hits and asks for judgements. It has the hits of every search
        that `evaluate` scores, so a model that takes audio also searches with sound.
    ranking
        A CSV file to write the hits of the only model to. `evaluate` takes that file as a model.
    show_outside
        Whether the page also shows pictures of files that lie outside the folder.
    sound
        Whether videos are searched with their sound too. By default they are if any has sound.
    **options
        The options below, and these of `evaluate`: `checkpoint`, `trust_remote_code`, `fingerprint`,
        `display_aspect`, `decoder`, `device`, `dtype`, `fast`, `batch_size`, `workers`, `decode_timeout`,
        `cache`, `cache_dir`, `cache_limit_gb` and `progress`. Their type is `SearchOptions`.

    Other Parameters
    ----------------
    center
        With `True`, the hits are those of centred queries. By default the page adds those hits for judging,
        and with `False` it does not.
    dimensions
        The size to cut the vectors to, as the experiment of that name does.
    precision
        The kind of number to round the vectors to: `"float16"`, `"int8"` or `"binary"`.

    Returns
    -------
    Found
        The hits, and the files that were not searched.

    Raises
    ------
    UsageError
        If an argument is wrong, there is no query, or no model can take the queries.
    DataError
        If the folder or the table of judgements cannot be read.

    Examples
    --------
    >>> from mveb_sdk import search
    >>> found = search("org/model", "clips", ["a red wall"], top=2, workers=0)
    >>> [(hit.rank, hit.file_name) for hit in found.hits]
    [(1, 'red/...mp4'), (2, 'red/...mp4')]
    """
    refuse_other_options(options, SearchOptions, "search")
    arguments: dict[str, Any] = {
        "top": top,
        "window": window,
        "judged": judged,
        "output": page,
        "ranking": ranking,
    }
    asked = SearchArguments(
        texts=one_or_several(queries), like=one_or_several(like), sound=sound, **arguments
    )
    root = folder_root(data)
    if not (asked.texts or asked.like or asked.judged):
        raise UsageError("Say what to search for: --query, --queries, --like or --judged.")
    settings = Settings(**options, skip_bad=True)  # type: ignore[arg-type]
    given_models = list(one_or_several(models))
    experiments = build_experiments(given_models, [], settings)
    if not experiments:
        raise UsageError("Give at least one model.")
    if asked.ranking:
        _check_ranking(asked.ranking.expanduser(), len(experiments))
    check_devices([settings.device] if settings.device else [])
    query_encoders = {
        experiment: _encoder_of_queries(experiment, experiments, settings) for experiment in experiments
    }
    with Pipeline(models_of([*experiments, *query_encoders.values()]), settings) as pipeline:
        inspector = pipeline.file_inspector
        earlier = (
            read_judgements(root, asked.judged, settings.cache_dir, inspector)
            if asked.judged
            else Judgements()
        )
        items = query_items(earlier.queries, asked.texts, asked.like)
        if asked.output:
            check_worth_judging(items)
            check_page(asked.output, len(items) * len(experiments) * asked.top)
        takes_sound = any("audio" in experiment.model.spec.modalities for experiment in experiments)
        archive = Archive(root, _window(asked, earlier, experiments), inspector, takes_sound and asked.sound)
        planned = _queries_by_ranker(query_encoders, archive, items, settings)
        if not asked.output:
            planned = {ranker: its_items for ranker, its_items in planned.items() if ranker.is_main}
        ways = variants(
            options.get("center"), settings.only_size(), [item.text for item in items if item.text]
        )
        vectors = SearchVectors(pipeline)
        indexes, ranked = _rank(
            vectors,
            planned,
            query_encoders,
            ways if asked.output else ways[:1],
            archive,
            asked.top,
            settings.rules,
        )
        places = {query_label(item): place for place, item in enumerate(items)}
        ranked.sort(key=lambda pair: places[pair[0].query])
        for line in describe_traits(vectors.traits):
            logger.warning("%s", line)
        bad_files, left_out = _tell_left_out(archive, indexes, asked)
        hits = [hit for hit, is_asked_for in ranked if is_asked_for]
        if asked.ranking:
            by_text = (hit for hit in hits if not hit.is_by_example)
            write_ranking(asked.ranking.expanduser(), [(hit.query, hit.clip, hit.score) for hit in by_text])
        found = Found(hits, len(archive.clips), vectors.encoded, bad_files, left_out=left_out)
        if asked.output:
            all_hits = [hit for hit, _ in ranked]
            is_short = asked.top < min(POOL_DEPTH, len(archive.clips))
            if is_short and any(item.text for item in items):
                logger.warning(
                    "A verdict needs each model's first %d hits, and with --top %d the page asks about "
                    "fewer. Before you evaluate, search again with --judged and without --top.",
                    POOL_DEPTH,
                    asked.top,
                )
            found.page = asked.output.expanduser().absolute()
            needs_skipping = bool(bad_files or earlier.missing)
            command = verdict_command(
                given_models, data, asked.sound, settings.replace(skip_bad=needs_skipping)
            )
            notes = Notes(is_short, command)
            found.to_judge = write_page(
                found.page, all_hits, archive, earlier, pipeline.workers, show_outside, notes
            )
    return found


def _rank(
    vectors: SearchVectors,
    planned: Mapping[Ranker, Sequence[Item]],
    encoders: Mapping[Experiment, Experiment],
    ways: Sequence[Variant],
    archive: Archive,
    top: int,
    rules: Rules,
) -> tuple[list[Index], list[tuple[Hit, bool]]]:
    """Return the indexes that were searched, and every hit with whether it is one that was asked for.

    The others are there only to be judged. They are those of a search with sound, and those of any variant
    but the first of `ways`.
    """
    with_vectors = {ranker: items for ranker, items in planned.items() if not ranker.experiment.ranking}
    query_vectors = {
        ranker: matrix
        for ranker, matrix in _query_vectors(vectors, with_vectors, encoders, rules)
        if ranker.can_rank(matrix, map(str, planned[ranker]), rules)
    }
    indexes = vectors.of_archive(archive, list(query_vectors))
    ranked: list[tuple[Hit, bool]] = []
    for ranker, items in planned.items():
        file, index = ranker.experiment.ranking, indexes.get(ranker)
        if isinstance(file, RankingFile):
            ranked += [(hit, ranker.is_main) for hit in hits_in_file(ranker, file, items, archive, top)]
        elif index and ranker.can_rank(index.vectors, map(clip_name, clips_in(index, archive)), rules):
            for way in ways:
                hits = hits_by_vectors(ranker, way, items, query_vectors[ranker], index, archive, top, rules)
                is_asked_for = ranker.is_main and way is ways[0]
                ranked += [(hit, is_asked_for) for hit in hits if is_asked_for or not hit.is_by_example]
    return list(indexes.values()), ranked


def _tell_left_out(
    archive: Archive, indexes: Sequence[Index], asked: SearchArguments
) -> tuple[list[str], list[str]]:
    """Warn of the files that are left out. Return the bad files' messages, and the names of all such files.

    The search's own table, page and examples do not count.
    """
    used = {
        name_in(archive.root, path)
        for path in (asked.judged, asked.output, asked.ranking, *asked.like)
        if path
    }
    others = [name for name in archive.other_names if name not in used and not name.endswith("/")]
    for line in describe_unused_files(archive.root, others, "the search leaves out"):
        logger.warning("%s", line)
    bad_files = list(dict.fromkeys(fault for index in indexes for fault in index.faults.values()))
    if bad_files:
        logger.warning("Bad files (%d; left out):\n  %s", len(bad_files), abridged(bad_files, 20, "\n  "))
    unread_rows = set.intersection(*(set(index.faults) for index in indexes)) if indexes else set()
    searched = {name for row, (name, _) in enumerate(archive.clips) if row not in unread_rows}
    return bad_files, sorted([*others, *(name for name in archive.names if name not in searched)])


def _check_ranking(path: Path, model_count: int) -> None:
    """Raise `UsageError` unless one model's hits can be written to `path` without replacing another table."""
    if model_count > 1 or path.suffix.casefold() != ".csv":
        raise UsageError("A ranking is one model's hits in a .csv file. Give one model, and such a name.")
    if path.exists() and not is_written_ranking(path):
        raise UsageError(f"{path} is not from `search`, so it will not be replaced. Choose another name.")


def _window(asked: SearchArguments, earlier: Judgements, experiments: Sequence[Experiment]) -> float:
    """Return the window length to search with, in seconds, or 0 for whole clips.

    It is the length asked for, which raises `UsageError` if the earlier judgements do not hold for it. The
    default is `WINDOW_SECONDS`, or 0 if a model is a file that holds whole clips. A default gives
    way to the window of the judgements.
    """
    files = [experiment.model.external for experiment in experiments]
    rankings = (file.ranking for file in files if isinstance(file, RankingFile))
    has_whole_clips = any(isinstance(file, VectorFile) for file in files) or any(
        not any(span for _, span in ranking.clips) for ranking in rankings
    )
    default = 0 if has_whole_clips else WINDOW_SECONDS
    window = default if asked.window is None else asked.window
    if earlier.hold_for(window):
        return window
    judged_window = earlier.window or 0
    if asked.window is not None:
        raise UsageError(
            f"These judgements are of a search with --window {judged_window:g}. Leave the option out."
        )
    return judged_window


def _encoder_of_queries(
    experiment: Experiment, experiments: Sequence[Experiment], settings: Settings
) -> Experiment:
    """Return the experiment that embeds this one's queries, which is usually the experiment itself.

    A vector file names the model that made it. If that model is found at the same revision, it embeds the
    queries that the file lacks.
    """
    file = experiment.model.external
    name = experiment.model.spec.adapted_from
    if not (isinstance(file, VectorFile) and name):
        return experiment
    try:
        same_name = [other for other in experiments if other.model.spec.name == name]
        (maker,) = same_name or build_experiments([name], [], settings)
    except UsageError:
        return experiment
    is_same = file.table.values("revision") == {maker.model.spec.revision}
    return replace(maker, output=file.table.facts.get("output")) if is_same else experiment


def _queries_by_ranker(
    encoders: Mapping[Experiment, Experiment], archive: Archive, items: Sequence[Item], settings: Settings
) -> dict[Ranker, list[Item]]:
    """Return the queries of each ranker, and warn about those that a model cannot take.

    `encoders` gives, for each experiment, the one that embeds its queries. Only a model's main ranker gets
    the examples, since they are not judged. Raise `UsageError` if no model can take any query, and refuse a
    model that cannot be loaded.
    """
    tasks = search_tasks(archive, settings.cache_dir)
    by_ranker = {}
    for experiment, encoder in encoders.items():
        model = experiment.model
        rankers = [] if experiment.refusal else rankers_of(experiment, tasks)
        modalities = model.spec.modalities | encoder.model.spec.modalities
        modalities = frozenset({"text"}) if experiment.ranking else modalities
        usable = [item for item in items if rankers and modalities >= set(item.modalities)]
        if unusable := [item for item in items if item not in usable]:
            lacking = {name for item in unusable for name in item.modalities} - modalities
            lacking |= set() if rankers else {archive.modality}
            reason = experiment.refusal or f"{model.spec.name} takes no {' or '.join(sorted(lacking))}"
            logger.warning("%s, so it cannot search for %s.", reason, some(map(query_label, unusable), 3))
        for ranker in rankers:
            if queries := [item for item in usable if item.text or ranker.is_main]:
                by_ranker[ranker] = queries
        if usable and isinstance(model.model, Model):
            model.model.check_loadable(settings.trust_remote_code)
    if not by_ranker:
        raise UsageError(
            "None of the models can take these queries and clips. For one without text, use --like."
        )
    return by_ranker


def _query_vectors(
    vectors: SearchVectors,
    queries: Mapping[Ranker, Sequence[Item]],
    encoders: Mapping[Experiment, Experiment],
    rules: Rules,
) -> Iterator[tuple[Ranker, Matrix]]:
    """Yield each ranker with its queries' vectors: from its vector file if that has all, else from a model.

    If a file lacks them for a search with sound, that ranker is left out with a warning. `evaluate` cannot
    score it either.
    """
    for ranker, items in queries.items():
        experiment = ranker.experiment
        encoder, file = encoders[experiment], experiment.model.external
        if isinstance(file, VectorFile):
            counterpart = context_cell(ranker.context("query", rules), "counterpart")
            # In a centred file, a text without a role is not centred.
            roles = ("query",) if file.table.facts.get("query_mean") else ("query", None)
            rows = zip(file.table["text"], file.table["counterpart"], file.table["role"], strict=True)
            held = {
                text for text, cell, role in rows if text and cell in (None, counterpart) and role in roles
            }
            if {item.text for item in items} <= held:
                encoder = experiment
            elif encoder is experiment and not ranker.is_main:
                logger.warning("%s lacks the queries' vectors for %s.", file.spec.name, ranker.task.name)
                continue
        matrix = vectors.of_queries(ranker, encoder, items)
        if (
            isinstance(file, VectorFile)
            and encoder is not experiment
            and (shape := Shape.of_file(file.table.facts))
        ):
            matrix = shape.new_queries(matrix, np.array([bool(item.text) for item in items]))
        yield ranker, matrix
