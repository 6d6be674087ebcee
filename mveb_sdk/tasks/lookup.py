"""Finding tasks and benchmarks by name: in the catalogue, the starter suite, plugins and task files."""

from collections.abc import Mapping
from pathlib import Path

from mveb_sdk.encoders.spec import checked
from mveb_sdk.errors import PluginError, UsageError, unknown_name
from mveb_sdk.plugins.registry import registry
from mveb_sdk.tasks.catalogue import catalogue, catalogue_benchmarks, read_task_file
from mveb_sdk.tasks.task import Benchmark, Task

_TASK_FILE_SUFFIXES = (".yaml", ".yml", ".json")


def all_tasks(with_footage: bool = True) -> dict[str, Task]:
    """Return the tasks by name. Without `with_footage`, the starter suite is not imported."""
    registrations = registry().collect("mveb_tasks", "task", catalogue().values(), with_footage)
    return {name: registered.value for name, registered in registrations.items()}


def all_benchmarks() -> list[Benchmark]:
    """Return every built-in and plugin benchmark, once each."""
    return list({benchmark.name: benchmark for benchmark in _benchmarks_by_spelling().values()}.values())


def get_benchmark(name: str) -> Benchmark:
    """Find a benchmark by its name.

    Parameters
    ----------
    name
        The benchmark's name or alias, such as `mveb` or `starter`, in any case and spacing.

    Returns
    -------
    Benchmark
        Its name, and the names of its tasks. `get_tasks` gives the tasks themselves.

    Raises
    ------
    UsageError
        If there is no such benchmark. The message lists those that exist.

    Examples
    --------
    >>> from mveb_sdk import get_benchmark
    >>> len(get_benchmark("mveb").task_names)
    23
    """
    if benchmark := _find_benchmark(checked("name", name, str)):
        return benchmark
    benchmarks = all_benchmarks()
    raise unknown_name(
        "benchmark", name, _names(benchmarks), f"There are: {'; '.join(each.name for each in benchmarks)}."
    )


def get_tasks(*names: str | Path) -> list[Task]:
    """Find tasks by name, without fetching their data.

    Parameters
    ----------
    *names
        Each is the name of a task or of a benchmark, or the path of a task file. `mveb-sdk tasks` lists the
        tasks.

    Returns
    -------
    list[Task]
        The tasks, once each and in the order given.

    Raises
    ------
    UsageError
        If a name is unknown, or two different tasks have one name.

    Examples
    --------
    >>> from mveb_sdk import get_tasks
    >>> searches = [task for task in get_tasks("mveb") if task.family == "retrieval"]
    >>> searches[0].main_score
    'ndcg_at_10'
    """
    names = checked("names", names, tuple[str | Path, ...])
    known = all_tasks(with_footage=not all(map(_is_in_catalogue, names)))
    chosen: dict[str, Task] = {}
    for name in names:
        for task in _tasks_called(name, known):
            if chosen.setdefault(task.name, task) != task:
                raise UsageError(f"Two different tasks are named {task.name!r}. Rename the one in {name}.")
    return list(chosen.values())


def _tasks_called(name: str | Path, known: Mapping[str, Task]) -> list[Task]:
    """Return the tasks for one name, trying it as a task, then a benchmark, then a task file's path.

    Raises `UsageError` if it is none of these, and `PluginError` if a benchmark lists an unknown task.
    """
    if isinstance(name, str):
        if name in known:
            return [known[name]]
        if benchmark := _find_benchmark(name):
            missing = [member for member in benchmark.task_names if member not in known]
            if missing:
                raise PluginError(
                    f"The benchmark {benchmark.name!r} lists tasks that nothing registers: "
                    f"{', '.join(missing)}. Install the plugin that has them."
                )
            return [known[member] for member in benchmark.task_names]
    path = Path(name).expanduser()
    if path.suffix.lower() in _TASK_FILE_SUFFIXES or path.is_file():
        return _tasks_in_file(path, known)
    if str(name) and path.is_dir():
        raise UsageError(f"{name} is a folder. Pass it as --data (in Python, through folder_tasks).")
    raise unknown_name(
        "task or benchmark",
        str(name),
        [*_names(all_benchmarks()), *known],
        "`mveb-sdk tasks` lists the tasks.",
    )


def _tasks_in_file(path: Path, known: Mapping[str, Task]) -> list[Task]:
    """Read a task file.

    Raises `UsageError` if a task takes the name of a different known task, in any case.
    """
    tasks = read_task_file(path)
    taken = {name.casefold(): task for name, task in known.items()}
    for task in tasks:
        if taken.get(task.name.casefold(), task) != task:
            raise UsageError(
                f"{path}: a task named {task.name!r} exists already, and results of the two would pass "
                "for each other. Rename the one in this file."
            )
    return tasks


def _is_in_catalogue(name: str | Path) -> bool:
    """Say whether the name is that of a public task or benchmark, which the engine can run alone."""
    benchmarks = map(_spelling, _names(list(catalogue_benchmarks())))
    return isinstance(name, str) and (name in catalogue() or _spelling(name) in benchmarks)


def _find_benchmark(name: str) -> Benchmark | None:
    """Return the benchmark with this name or alias, or `None` if there is none."""
    return _benchmarks_by_spelling(with_footage=not _is_in_catalogue(name)).get(_spelling(name))


def _benchmarks_by_spelling(with_footage: bool = True) -> dict[str, Benchmark]:
    """Return the benchmarks by the `_spelling` of each of their names and aliases.

    Without `with_footage`, the starter suite is not imported. Raises `PluginError` if two benchmarks share a
    spelling.
    """
    by_name = registry().collect("mveb_benchmarks", "benchmark", catalogue_benchmarks(), with_footage)
    name_by_spelling: dict[str, str] = {}
    for name, registered in by_name.items():
        for alias in _names([registered.value]):
            first = name_by_spelling.setdefault(_spelling(alias), name)
            if first != name:
                raise PluginError(
                    f"Both {by_name[first].plugin.distribution} and {registered.plugin.distribution} call a "
                    f"benchmark {alias!r}. Uninstall one of them, or rename its benchmark."
                )
    return {spelling: by_name[name].value for spelling, name in name_by_spelling.items()}


def _names(benchmarks: list[Benchmark]) -> list[str]:
    """Return all the names and aliases of these benchmarks."""
    return [name for benchmark in benchmarks for name in (benchmark.name, *benchmark.aliases)]


def _spelling(name: str) -> str:
    """Return a name in the form that is used to compare names: in lower case, and without spaces."""
    return "".join(name.casefold().split())
