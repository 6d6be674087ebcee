"""All that an audit has to say."""

from dataclasses import dataclass, field

from mveb_sdk.audit.clips import ListedClip
from mveb_sdk.audit.finding import Finding
from mveb_sdk.runner.run import Run

FLATTERED = (
    "The suspects are clips that this model gets wrong, so leaving them out raises its score whether or not "
    "their labels are wrong. Look at them before you exclude them, above all to compare models."
)


@dataclass
class Audit:
    name: str
    clips: list[ListedClip]
    findings: list[Finding]
    second_folder: str | None = None
    model: str | None = None
    has_checked_labels: bool = False
    has_failed: bool = False
    runs: dict[str, Run] = field(default_factory=dict)
    """By the clips that they scored."""
    notes: list[str] = field(default_factory=list)
    """What was not checked. They hold no absolute path."""

    def of_kind(self, *kinds: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.kind in kinds]

    def summary(self) -> str:
        repeats = self.of_kind("copy", "overlap")
        counts = [
            _counted(len(self.of_kind("copy")), "set of copies", "sets of copies"),
            _counted(len(self.of_kind("overlap")), "pair of overlapping cuts", "pairs of overlapping cuts"),
        ]
        if self.has_checked_labels:
            counts.append(_counted(len(self.of_kind("label")), "doubtful label", "doubtful labels"))
        sentences = [f"Among {_counted(len(self.clips), 'clip', 'clips')}: {', '.join(counts)}."]
        if across := sum(finding.across == "splits" for finding in repeats):
            sentences.append(f"Repeats across splits: {across:,}.")
        if self.second_folder:
            sentences.append(
                f"Repeats in {self.second_folder}: {sum(f.across == 'folders' for f in repeats):,}."
            )
        if excluded := {clip for finding in self.findings for clip in finding.excluded}:
            sentences.append(f"Clips to leave out: {len(excluded):,}.")
        return " ".join(sentences)

    def score_rows(self) -> list[list[str]]:
        """A task, then its score in each of `runs`."""
        tasks = dict.fromkeys(task for run in self.runs.values() for task in (*run.results, *run.failed))
        return [[task, *(_score(run, task) for run in self.runs.values())] for task in tasks]


def _score(run: Run, task: str) -> str:
    result = run.results.get(task)
    return result.record.scale.text(result.main_score, 2) if result else "failed"


def _counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"
