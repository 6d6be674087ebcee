"""Predict a number for each clip from its vector, scored by mean absolute error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mveb_sdk import (
    DataError,
    Definition,
    Family,
    Item,
    Matrix,
    Metric,
    Prediction,
    RowProblem,
    Scored,
    Similarity,
    TaskTables,
    folds,
    hookimpl,
)

FOLDS = 5


@dataclass(frozen=True, kw_only=True)
class RegressionProblem(RowProblem):
    items: Sequence[Item]
    targets: Sequence[float]

    per_row = ("items", "targets")

    def sides(self) -> Mapping[str, Sequence[Item]]:
        if len(self.items) < FOLDS or len(set(self.targets)) < 2:
            raise DataError(f"Regression needs {FOLDS} clips, and targets that differ.")
        return {"test": self.items}

    def score(self, vectors: Mapping[str, Matrix], similarity: Similarity, main_score: str) -> Scored:
        from sklearn.linear_model import RidgeCV
        from sklearn.model_selection import cross_val_predict

        ridge = RidgeCV(alphas=np.logspace(-3, 3, 7))
        guesses = cross_val_predict(ridge, vectors["test"], self.targets, cv=folds(self.items, FOLDS))
        errors = np.abs(guesses - self.targets).tolist()
        rows = enumerate(zip(self.items, self.targets, guesses, errors, strict=True))
        predictions = [
            Prediction(str(row), item, f"{target:g}", f"{guess:.4g}", error)
            for row, (item, target, guess, error) in rows
        ]
        return Scored({"mae": float(np.mean(errors))}, predictions)


class RegressionDefinition(Definition):
    target: str = "target"


class Regression(Family[RegressionDefinition]):
    name = "regression"
    title = "Regression"
    definition = RegressionDefinition
    metrics = (Metric("mae", low=0, high=None, higher_is_better=False),)

    def read(self, tables: TaskTables, definition: RegressionDefinition) -> RegressionProblem:
        clips = tables.clips()
        return RegressionProblem(items=clips.items, targets=clips.numbers(definition.target))


@hookimpl
def mveb_families() -> list[Regression]:
    return [Regression()]
