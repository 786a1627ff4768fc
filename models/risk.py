"""The probability that a run, or a job, ends in failure.

A layer is a regression, and boosted trees that correct it from all features and the KNN's vote. A model has a base
layer, which `foreshock train` makes, and may have one on top that was learned from the stream. So a cluster's first
few failures adjust what is known instead of replacing it. Once many of its jobs have failed, they make a new base.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from models import features, regression
from models.examples import Outcomes
from models.neighbours import Neighbours, grades
from models.trees import REPEATABLE, load_trees
from records.codes import Verdict

PRIOR_LOG_ODDS = -3.0
FOLDS = 4
FEWEST_FAILING_JOBS = 3
"""Nothing is learned from the failures of fewer jobs, and that holds for the usage features on their own too."""
FEWEST_FAILURES_WITH_USAGE = 50
FAILURES_FOR_NEW_BASE = 1000
"""From so many failed jobs on, a model of jobs does better on its own than on top of an older one."""

_TREES = {
    "objective": "binary",
    "learning_rate": 0.05,
    "extra_trees": True,
    "max_delta_step": 3,
    "feature_fraction": 0.4,
    "max_bin": 63,
    **REPEATABLE,
}
_STRENGTH = {
    features.RUN: {"num_iterations": 12, "num_leaves": 7, "min_data_in_leaf": 40, "lambda_l2": 100},
    features.JOB: {"num_iterations": 120, "num_leaves": 63, "min_data_in_leaf": 5, "lambda_l2": 5},
}
"""Jobs are many and mostly independent, and can bear stronger trees than runs."""


@dataclass(frozen=True, eq=False)
class Layer:
    neighbours: Neighbours
    coefficients: np.ndarray
    trees: str
    """In LightGBM's text format."""

    @cached_property
    def booster(self) -> Any:
        return load_trees(self.trees)

    @property
    def knows_usage(self) -> bool:
        return bool(self.coefficients[-regression.USAGE_TERMS :].any())


@dataclass(frozen=True, eq=False)
class RiskModel:
    layers: tuple[Layer, ...] = ()

    @property
    def knows_usage(self) -> bool:
        """Whether it has learned from runs that had both usage and an outcome."""
        return any(layer.knows_usage for layer in self.layers)

    def predict(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each row's risk and the KNN's Verdict. A row's result does not depend on the other rows."""
        log_odds, votes = self._log_odds(rows)
        risk = 1 / (1 + np.exp(-log_odds.clip(-14, 14)))
        if rows.dtype == features.RUN:
            risk = np.fmax(risk, _proven_risk(rows))
        return risk.astype(np.float32), votes.argmax(axis=1).astype(np.int8)

    def similar(self, rows: np.ndarray) -> np.ndarray:
        """Returns, for each row, groups of similar past runs, nearest first: how many ended in each Verdict."""
        return self.layers[-1].neighbours.similar(rows) if self.layers else np.zeros((len(rows), 0, len(Verdict)))

    def loss(self, outcomes: Outcomes) -> float:
        """Returns the mean log loss. Lower is better."""
        risk = self.predict(outcomes.rows)[0].astype(np.float64)
        return float(np.average(-np.log(np.where(outcomes.failed, risk, 1 - risk)), weights=outcomes.weight))

    def _log_odds(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_odds, votes = np.full(len(rows), PRIOR_LOG_ODDS), np.zeros((len(rows), len(Verdict)), np.float32)
        if len(rows) and self.layers:
            points, which = grades(rows)
            inputs, terms = np.hstack([features.matrix(rows), votes]), regression.terms(rows)
            for layer in self.layers:
                inputs[:, -len(Verdict) :] = votes = layer.neighbours.votes(points)[which]
                log_odds += regression.apply(layer.coefficients, terms)
                log_odds += layer.booster.predict(inputs, raw_score=True, num_threads=1)
        return log_odds, votes

    def fit(self, outcomes: Outcomes) -> "RiskModel | None":
        """Returns a new layer, on top of this model's base if that is still needed; or None if data is too little."""
        import lightgbm

        if _failing_jobs(outcomes) < FEWEST_FAILING_JOBS or outcomes.failed.all():
            return None
        stands_alone = outcomes.rows.dtype == features.JOB and _failing_jobs(outcomes) >= FAILURES_FOR_NEW_BASE
        base, outcomes = RiskModel(() if stands_alone else self.layers[:1]), _without_stray_usage(outcomes)
        start, terms = base._log_odds(outcomes.rows)[0], regression.terms(outcomes.rows)
        coefficients = regression.fit(terms, outcomes.failed, outcomes.weight, start)
        data = lightgbm.Dataset(
            np.hstack([features.matrix(outcomes.rows), _votes_out_of_fold(outcomes)]),
            outcomes.failed,
            weight=outcomes.weight,
            init_score=start + regression.apply(coefficients, terms),
            feature_name=[*features.names(outcomes.rows.dtype), *(f"knn.{verdict.name}" for verdict in Verdict)],
        )
        trees = lightgbm.train(_TREES | _STRENGTH[outcomes.rows.dtype], data).model_to_string()
        return RiskModel((*base.layers, Layer(_neighbours(outcomes), coefficients, trees)))


def _proven_risk(rows: np.ndarray) -> np.ndarray:
    """The least risk of a retry: the share of its job's retries that failed, if many did, and most.

    Storms are too rare to be learned. A task that was first seen failing may have done so for long, so the job's
    failures speak for it until there are retries. A run that has far outlasted the failed ones is not like them.
    """
    job = rows["job"]
    retries, ended = rows["job_retries"].astype(np.float64), job["ended"].astype(np.float64)
    prior = rows["inherited"] * np.fmax(job["share"], 0) * ended / (ended + 100)
    proven = (np.fmax(rows["job_retry_share"], 0) * retries + 20 * prior) / (retries + 20)
    return np.where(
        (rows["retry"] > 0) & ~(rows["age_over_failed"] > 3) & (proven > 0.5), np.minimum(proven, 0.9999), 0
    )


def _without_stray_usage(outcomes: Outcomes) -> Outcomes:
    if outcomes.rows.dtype != features.RUN:
        return outcomes
    with_usage = outcomes[np.isfinite(outcomes.rows["usage"]["windows_left"])]
    if _failing_jobs(with_usage) >= FEWEST_FAILING_JOBS and with_usage.failed.sum() >= FEWEST_FAILURES_WITH_USAGE:
        return outcomes
    rows = outcomes.rows.copy()
    rows["usage"] = rows["last_memory"] = np.nan
    return replace(outcomes, rows=rows)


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
