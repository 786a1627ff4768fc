"""The model of CPI beside the paper's baselines, and what each group of factors adds."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from foreshock.evaluation.folds import Fold, folds, stability
from foreshock.evaluation.recording import Recording
from foreshock.evaluation.section import OURS, Section, share, table
from models.factors import GROUPS, NAMES, Readings, places
from models.performance import FEWEST_READINGS, MOST_CHANGE, Performance, change, relative

TREES = "LightGBM"


def performance(recording: Recording) -> Section:
    section = Section("performance", "Container performance (CPI)")
    if not len(recording.readings):
        return section.lacking("the trace has no CPI")
    split = [fold for fold in folds(recording.readings.predicted, recording.from_us) if len(fold[0]) >= FEWEST_READINGS]
    if not split:
        return section.lacking(f"a model of CPI needs {FEWEST_READINGS} earlier readings to learn from")
    methods: dict[str, Callable[[Readings, Readings], np.ndarray]] = {
        OURS: lambda _, later: later.rows["predicted_cpi"],
        TREES: _trees,
        "linear regression": partial(_baseline, LinearRegression()),
        "Lasso": partial(_baseline, Lasso(0.002)),
        "CART": partial(_baseline, DecisionTreeRegressor(max_depth=8, min_samples_leaf=40, random_state=0)),
        "last value": _last_value,
    }
    errors = {name: [method(*fold) - fold[1].rows["cpi"] for fold in split] for name, method in methods.items()}
    cpi = np.concatenate([later.rows["cpi"] for _, later in split])
    section.tables["errors"] = table({name: _errors(np.concatenate(each), cpi) for name, each in errors.items()})
    section.tables["mse_by_fold"] = stability({name: [*map(_mse, each)] for name, each in errors.items()})
    section.tables["factors"] = table(_groups(split[-1], _mse(errors[TREES][-1])))
    section.notes.append(
        f"{OURS} is what was predicted on the stream, by the model in use at the time. The others are fitted anew for "
        f"each fold, on the same factors and all earlier readings; {TREES} is {OURS}'s own recipe. None knows any CPI "
        "of the window itself. Scaled errors are of CPI scaled from its least to its greatest value. The groups of "
        "factors are compared on the last fold."
    )
    return section


def _trees(earlier: Readings, later: Readings) -> np.ndarray:
    return (Performance.fit(earlier) or Performance()).predict(later.factors)


def _baseline(regressor: Any, earlier: Readings, later: Readings) -> np.ndarray:
    (level, inputs), (later_level, later_inputs) = relative(earlier.factors), relative(later.factors)
    pipeline = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), regressor)
    pipeline.fit(inputs.T.astype(np.float64), change(earlier.rows["cpi"], level))
    return np.exp(later_level + pipeline.predict(later_inputs.T.astype(np.float64)).clip(-MOST_CHANGE, MOST_CHANGE))


def _last_value(_: Readings, later: Readings) -> np.ndarray:
    """A task's first reading takes its job's norm."""
    last, norm = later.factors[places("last_cpi", "job_norm")]
    return np.exp(np.where(np.isnan(last), norm, last))


def _mse(errors: np.ndarray) -> float:
    return float(np.mean(np.square(errors, dtype=np.float64)))


def _errors(errors: np.ndarray, cpi: np.ndarray) -> dict[str, float]:
    return {
        "readings": len(errors),
        "mse": _mse(errors),
        "scaled_mse": share(_mse(errors), float(np.ptp(cpi)) ** 2),
        "mae": float(np.abs(errors).mean()),
    }


def _groups(fold: Fold, with_all: float) -> dict[str, dict[str, float]]:
    def mse(hidden: set[str]) -> float:
        earlier, later = (replace(data, rows=data.rows.copy()) for data in fold)
        for data in (earlier, later):
            data.rows["factors"][:, places(*hidden)] = np.nan
        return _mse(_trees(earlier, later) - later.rows["cpi"])

    rows = {}
    for group, names in GROUPS.items():
        without = mse(set(names))
        rows[group] = {"mse_alone": mse(set(NAMES) - set(names)), "mse_without": without, "adds": without - with_all}
    return rows
