"""A container's CPI in a window, from its factors: boosted trees that correct a ridge regression.

Both work on the logarithm of CPI over the task's recent level, so that they carry from one program to another.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from models import regression
from models.factors import NAMES, Readings, places
from models.trees import REPEATABLE, load_trees

FEWEST_READINGS = 200
MOST_CHANGE = 1.5
"""A stray reading counts as no further than this from the level, in log CPI."""
RIDGES = (30.0, 300.0, 3000.0)
MOST_TREES = 24
TRIED_ON = 0.25
"""The share of the readings, the latest, on which the ridge and the number of trees are chosen."""

_LEVELS = places("recent_cpi", "job_norm", "last_cpi", "usual_cpi")
_CHANGES = places(
    *("job_norm", "last_cpi", "usual_cpi", "cpu_over_usual", "cpu_over_last", "mai_over_usual", "mai_over_last"),
    *("surge", "blind_surge", "traffic", "hunger", "suspicion", "pressure", "last_pressure", "last_slowdown"),
)
"""The regression reads only these. A task's size or placement would let it tell the few tasks that it saw apart."""
_TREES = {
    "objective": "gamma",  # which gives the mean of CPI, and not of its logarithm
    "learning_rate": 0.2,
    "num_leaves": 10,
    "min_data_in_leaf": 40,
    "lambda_l2": 100,
    "feature_fraction": 0.6,
    "max_bin": 63,
    **REPEATABLE,
}


def relative(factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the level of log CPI (the task's, or else its job's, or 0), and the factors with CPI taken from there."""
    recent, norm = factors[_LEVELS[:2]]
    level = np.nan_to_num(np.where(np.isnan(recent), norm, recent))
    inputs = factors.copy()
    inputs[_LEVELS] -= level
    return level, inputs


def change(cpi: np.ndarray, level: np.ndarray) -> np.ndarray:
    return (np.log(cpi) - level).clip(-MOST_CHANGE, MOST_CHANGE)


@dataclass(frozen=True, eq=False)
class Performance:
    """Untrained, it predicts the level."""

    linear: np.ndarray = field(default_factory=lambda: np.zeros((0, len(_CHANGES)), np.float32))
    """The rows are the regression's inputs' mean, least and greatest value, and coefficient."""
    trees: str = ""
    """In LightGBM's text format."""

    @cached_property
    def _booster(self) -> Any:
        return load_trees(self.trees)

    def predict(self, factors: np.ndarray) -> np.ndarray:
        """Returns CPI. A row's result does not depend on the other rows."""
        level, inputs = relative(factors)
        if self.trees:
            correction = self._booster.predict(inputs.T, raw_score=True, num_threads=1).astype(np.float32)
            level += (_regress(self.linear, inputs) + correction).clip(-MOST_CHANGE, MOST_CHANGE)
        return np.exp(level)

    def loss(self, data: Readings) -> float:
        """Returns the mean squared error of log CPI."""
        return float(np.mean(change(data.rows["cpi"], np.log(self.predict(data.factors))) ** 2, dtype=np.float64))

    @staticmethod
    def fit(data: Readings) -> "Performance | None":
        """Returns None if the readings are too few."""
        if len(data) < FEWEST_READINGS:
            return None
        level, inputs = relative(data.factors)
        target = change(data.rows["cpi"], level)
        cut = int((1 - TRIED_ON) * len(data))
        earlier, later = (inputs[:, :cut], target[:cut]), (inputs[:, cut:], target[cut:])
        trials = dict(zip(RIDGES, _ridges(*earlier, RIDGES), strict=True))
        ridge = min(RIDGES, key=lambda ridge: _rest(trials[ridge], *later).var())
        trees = _boost(trials[ridge], MOST_TREES, earlier, later).best_iteration
        (linear,) = _ridges(inputs, target, [ridge])
        return Performance(linear, _boost(linear, trees, (inputs, target)).model_to_string())


def _rest(linear: np.ndarray, inputs: np.ndarray, target: np.ndarray) -> np.ndarray:
    return target - _regress(linear, inputs)


def _boost(linear: np.ndarray, trees: int, *parts: tuple[np.ndarray, np.ndarray]) -> Any:
    """Learns from the first part. Given a second, it finds the number of trees that is best for that."""
    import lightgbm

    data, *later = (lightgbm.Dataset(part[0].T.copy(), np.exp(_rest(linear, *part))) for part in parts)
    stop = [lightgbm.early_stopping(trees, verbose=False)] if later else []
    return lightgbm.train(_TREES, data.set_feature_name(list(NAMES)), trees, later, callbacks=[*stop])


def _centred(linear: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Keeps the inputs within what was learned from. An unknown one counts as the mean."""
    mean, least, most = linear[:3, :, None]
    centred = inputs[_CHANGES].clip(least, most)
    centred -= mean
    centred[np.isnan(centred)] = 0
    return centred


def _regress(linear: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return regression.apply(linear[3], _centred(linear, inputs))


def _ridges(inputs: np.ndarray, target: np.ndarray, strengths: Sequence[float]) -> list[np.ndarray]:
    from sklearn.linear_model import Ridge
    from threadpoolctl import threadpool_limits

    linear = np.zeros((3, len(_CHANGES)), np.float32)
    for place, values in enumerate(inputs[_CHANGES]):
        if len(known := values[~np.isnan(values)]):
            least, most = np.quantile(known, [0.001, 0.999])
            linear[:, place] = known.clip(least, most).mean(), least, most
    centred = _centred(linear, inputs).T.astype(np.float64)
    scale = centred.std(axis=0) + 1e-3
    with threadpool_limits(1):  # or the result depends on the number of cores
        fitted = [Ridge(strength).fit(centred / scale, target).coef_ / scale for strength in strengths]
    return [np.vstack([linear, coefficients], dtype=np.float32) for coefficients in fitted]
