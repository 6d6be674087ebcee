"""Which evaluations of a training run still count, once it has gone back to an earlier step."""

from collections.abc import Hashable, Iterable
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Evaluation(NamedTuple, Generic[T]):
    step: int
    weights: Hashable
    evaluator: str | None
    outcome: T


def latest_attempt(evaluations: Iterable[Evaluation[T]]) -> dict[int, T]:
    """By step, from evaluations in the order of time.

    Training has started again where a step comes back with other weights, or where another evaluator goes
    back before the last step. The later steps are then of the earlier attempt, and are left out.
    """
    steps: dict[int, Evaluation[T]] = {}
    for new in evaluations:
        earlier = steps.get(new.step)
        if earlier and earlier.weights == new.weights:
            steps[new.step] = earlier._replace(outcome=new.outcome)
            continue
        for old in list(steps.values()):
            if old.step > new.step and (earlier or old.evaluator != new.evaluator):
                del steps[old.step]
        steps[new.step] = new
    return {step: steps[step].outcome for step in sorted(steps)}
