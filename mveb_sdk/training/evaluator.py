"""An evaluator that is built once and called with the live model."""

from statistics import fmean
from typing import Unpack

from mveb_sdk.embedders.feed import InputCache
from mveb_sdk.encoders import Encoder
from mveb_sdk.errors import UsageError
from mveb_sdk.runner.evaluate import KeptBetweenRuns, Tasks, evaluate_variants, resolve_tasks
from mveb_sdk.runner.run import Run
from mveb_sdk.runner.settings import Options, Settings
from mveb_sdk.runner.variants import build_variants


class Evaluator:
    """Keeps the tasks' data and up to `input_cache_gb` of preprocessed inputs between calls.

    It takes the options of `evaluate`; `limit` and `seed` choose a fixed, stratified subset.
    """

    def __init__(
        self, tasks: Tasks, *, input_cache_gb: float = 4.0, prefix: str = "mveb/", **options: Unpack[Options]
    ) -> None:
        if options.get("fingerprint"):
            raise UsageError("Weights change between calls, so give the fingerprint with each call.")
        self.tasks, self.prefix = resolve_tasks(tasks), prefix
        self._settings = Settings(**options)  # type: ignore[arg-type]
        self._kept = KeptBetweenRuns(InputCache(limit_bytes=input_cache_gb * 1e9), data={})

    def __call__(
        self, model: Encoder, *, fingerprint: str | None = None, distributed: bool | None = None
    ) -> dict[str, float]:
        """Flat metrics: one per task, and the mean of those that are fractions and better when higher."""
        return self.metrics(self.run(model, fingerprint=fingerprint, distributed=distributed))

    def run(self, model: Encoder, *, fingerprint: str | None = None, distributed: bool | None = None) -> Run:
        """With `distributed`, every rank must make this call; they share the work and all get the run."""
        is_shared = self._settings.distributed if distributed is None else distributed
        settings = self._settings.replace(fingerprint=fingerprint, distributed=is_shared)
        return evaluate_variants(build_variants([model], [], settings), self.tasks, settings, self._kept)[0]

    def metrics(self, run: Run) -> dict[str, float]:
        metrics = {self.prefix + task: score for task, score in run.scores.items()}
        fractions = [result.main_score for result in run.results.values() if result.record.scale.is_standard]
        # A mean over fewer tasks would look like a change in the model.
        return metrics if run.failed or not fractions else {**metrics, f"{self.prefix}mean": fmean(fractions)}
