"""The seam for a kind of task."""

from collections.abc import Sequence

from mveb_sdk.families.metric import Metric


class Family:
    name: str
    title: str
    """For people, as in a table's heading."""
    metrics: Sequence[Metric]
    """Those that a task may take as its main score. The first is the default."""
    instruction: str = ""
    mteb_type: str | None = None

    def metric(self, name: str) -> Metric | None:
        return next((metric for metric in self.metrics if metric.name == name), None)
