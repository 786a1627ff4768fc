"""The probability that a run, or a job, ends in failure: boosted trees over the features and the KNN's vote.

A model is a base layer, which `foreshock train` makes, and on top of it a layer learned from the stream, which
corrects the base. So a cluster's first few failures adjust what is known instead of replacing it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from models import features
from models.examples import Outcomes
from models.neighbours import Neighbours, grades
from records.codes import Verdict

PRIOR_LOG_ODDS = -3.0
FOLDS = 4
FEWEST_FAILING_JOBS = 3
"""Nothing is learned from the failures of fewer jobs, and that holds for the usage features on their own too."""
FEWEST_FAILURES_WITH_USAGE = 100

_TREES = {
    "objective": "binary",
    "num_leaves": 15,
    "min_data_in_leaf": 40,
    "lambda_l2": 20,
    "max_delta_step": 3,
    "feature_fraction": 0.4,
    "max_bin": 63,
    "extra_trees": True,
    "learning_rate": 0.12,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "seed": 0,
    "verbosity": -1,
}
BASE_TREES, STREAM_TREES = 80, 30


@dataclass(frozen=True, eq=False)
class Layer:
    neighbours: Neighbours
    trees: str
    """In LightGBM's text format."""

    @cached_property
    def booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.trees)


@dataclass(frozen=True, eq=False)
class RiskModel:
    layers: tuple[Layer, ...] = ()

    @cached_property
    def knows_usage(self) -> bool:
        """Whether it has learned from runs that had both usage and an outcome."""
        return any(
            name.startswith("usage.") and splits
            for layer in self.layers
            for name, splits in zip(layer.booster.feature_name(), layer.booster.feature_importance(), strict=True)
        )

    def predict(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each row's risk and the KNN's Verdict. A row's result does not depend on the other rows."""
        log_odds, votes = self._log_odds(rows)
        return (1 / (1 + np.exp(-log_odds))).astype(np.float32), votes.argmax(axis=1).astype(np.int8)

    def similar(self, rows: np.ndarray) -> np.ndarray:
        """Returns, for each row, groups of similar past runs, nearest first: how many ended in each Verdict."""
        return self.layers[-1].neighbours.similar(rows) if self.layers else np.zeros((len(rows), 0, len(Verdict)))

    def loss(self, outcomes: Outcomes) -> float:
        """Returns the mean log loss. Lower is better."""
        log_odds, _ = self._log_odds(outcomes.rows)
        return float(np.average(np.logaddexp(0, log_odds) - outcomes.failed * log_odds, weights=outcomes.weight))

    def _log_odds(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_odds, votes = np.full(len(rows), PRIOR_LOG_ODDS), np.zeros((len(rows), len(Verdict)), np.float32)
        if len(rows) and self.layers:
            points, which = grades(rows)
            inputs = np.hstack([features.matrix(rows), votes])
            for layer in self.layers:
                inputs[:, -len(Verdict) :] = votes = layer.neighbours.votes(points)[which]
                log_odds += layer.booster.predict(inputs, raw_score=True, num_threads=1)
        return log_odds, votes

    def fit(self, outcomes: Outcomes) -> "RiskModel | None":
        """Returns this model's base, if it has one, with a new layer on top; or None if the data is too little."""
        import lightgbm

        if _failing_jobs(outcomes) < FEWEST_FAILING_JOBS or outcomes.failed.all():
            return None
        base = RiskModel(self.layers[:1])
        names = [*features.names(outcomes.rows.dtype), *(f"knn.{verdict.name.lower()}" for verdict in Verdict)]
        inputs = np.hstack([features.matrix(outcomes.rows), _votes_out_of_fold(outcomes)])
        usage = [name.startswith("usage.") for name in names]
        with_usage = outcomes[np.isfinite(inputs[:, usage]).any(axis=1)]
        if _failing_jobs(with_usage) < FEWEST_FAILING_JOBS or with_usage.failed.sum() < FEWEST_FAILURES_WITH_USAGE:
            inputs[:, usage] = np.nan
        start, _ = base._log_odds(outcomes.rows)
        data = lightgbm.Dataset(inputs, outcomes.failed, weight=outcomes.weight, init_score=start, feature_name=names)
        booster = lightgbm.train(_TREES, data, STREAM_TREES if base.layers else BASE_TREES)
        return RiskModel((*base.layers, Layer(_neighbours(outcomes), booster.model_to_string())))


def _failing_jobs(outcomes: Outcomes) -> int:
    return len(np.unique(outcomes.job[outcomes.failed]))


def _neighbours(outcomes: Outcomes) -> Neighbours:
    return Neighbours.fit(outcomes.rows, outcomes.verdict, outcomes.weight)


def _votes_out_of_fold(outcomes: Outcomes) -> np.ndarray:
    """The KNN votes on each example without the example's own job, or the trees would trust it too much."""
    votes = np.empty((len(outcomes), len(Verdict)), np.float32)
    folds = np.unique(outcomes.job, return_inverse=True)[1] % FOLDS
    for fold in np.unique(folds):
        points, which = grades(outcomes.rows[folds == fold])
        votes[folds == fold] = _neighbours(outcomes[folds != fold]).votes(points)[which]
    return votes
