"""What a ranking knows about each task, whether it is in the catalogue or only in result files."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from mveb_sdk.results.reading import StoredRun
from mveb_sdk.tasks.catalogue import CatalogueTask, catalogue
from mveb_sdk.tasks.lookup import all_tasks

MISSING = "no result"
# Means by family go by mteb's task type, and it has three for retrieval.
_OWN_GROUP = {"Any2AnyReranking": "reranking", "Any2AnyMultilingualRetrieval": "multilingual_retrieval"}


@dataclass(frozen=True)
class RankedTask:
    name: str
    family: str
    """`other` for a task of which only mteb's files tell."""
    category: str | None
    entries: frozenset[tuple[str, str]]
    """The (split, subset) pairs that make up its score."""
    listed: CatalogueTask | None
    known_issues: Sequence[str]

    @property
    def group(self) -> str:
        return _OWN_GROUP.get(self.listed.task_type, self.family) if self.listed else self.family

    def gap(self, run: StoredRun) -> str | None:
        """Why `run` has no score here that may be ranked."""
        result = run.results.get(self.name)
        if result is None:
            return MISSING
        if not self.entries <= result.entries.keys():
            return "a split or subset is missing"
        if not result.comparable:
            return "not comparable (--limit or --skip-bad)"
        return None

    def score(self, run: StoredRun) -> float:
        return fmean(run.results[self.name].entries[entry] for entry in self.entries)


def ranked_tasks(names: Sequence[str], runs: Sequence[StoredRun]) -> list[RankedTask]:
    known = all_tasks()
    tasks = []
    for name in names:
        if listed := catalogue().get(name):
            entries = frozenset((listed.definitions["v1"].split, subset) for subset in listed.subsets)
            tasks.append(
                RankedTask(name, listed.family, listed.category, entries, listed, listed.known_issues)
            )
            continue
        results = [run.results[name] for run in runs if name in run.results]
        entries = frozenset(entry for result in results for entry in result.entries)
        facts = next((result.record for result in results if result.record), known.get(name))
        family, category = (facts.family, facts.category) if facts else ("other", None)
        tasks.append(
            RankedTask(
                name, family, category, entries, None, known[name].known_issues if name in known else ()
            )
        )
    return tasks
