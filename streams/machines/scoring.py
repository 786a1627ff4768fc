"""Runs the two models over closed windows, and takes the examples that they learn from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from models.examples import Head, encode
from models.factors import EXAMPLE
from models.file import Model
from records.results import EXAMPLES
from streams.machines.closed import NAN, Closed
from streams.machines.describe import describe
from streams.machines.judging import Judgement

NO_EXAMPLES = EXAMPLES.empty_table()


@dataclass(frozen=True)
class Predictions:
    """A value for each row of closed windows, or NaN."""

    cpi: np.ndarray
    interference: np.ndarray
    examples: pa.Table


def predict(closed: Closed, judgement: Judgement, record: np.ndarray, model: Model | None) -> Predictions:
    """Predicts for the tasks that have usage, and a CPI or a norm. So a source with no CPI costs nothing here."""
    foreseeable = (closed["seconds"] > 0) & ((closed["last_cpi"] > 0) | ~np.isnan(judgement.job_norm))
    if model is None or not len(rows := np.flatnonzero(foreseeable | (closed["cpi"] > 0))):
        unknown = np.full(len(closed), NAN)
        return Predictions(unknown, unknown, NO_EXAMPLES)
    factors = describe(closed, judgement.job_norm, record)
    cpi = _at(np.flatnonzero(foreseeable), model.performance.predict, factors)
    interference = _at(rows, model.interference.predict, factors)
    label = np.where(np.isnan(judgement.excess), NAN, judgement.interfered)
    said = {"cpi": closed["cpi"], "label": label, "predicted_cpi": cpi, "interference_score": interference}
    return Predictions(cpi, interference, _examples(closed, factors, said, model.norms.sampling))


def _at(rows: np.ndarray, model: Callable[[np.ndarray], np.ndarray], factors: np.ndarray) -> np.ndarray:
    values = np.full(factors.shape[1], NAN)
    if len(rows):
        values[rows] = model(factors.take(rows, axis=1))
    return values


def _examples(closed: Closed, factors: np.ndarray, said: dict[str, np.ndarray], per_machine: float) -> pa.Table:
    """Draws about `per_machine` of the readings in each group, by a hash of the ids and the time."""
    read = closed["cpi"] > 0
    chance = closed.spread(np.minimum(per_machine / np.maximum(closed.count(read), 1), 1))
    subject = (closed["key"] ^ closed["window"] * np.int64(0x2545F4914F6CDD1D)) * np.int64(0x5851F42D4C957F2D)
    drawn = np.flatnonzero(read & (subject.view(np.uint64) / 2.0**64 < chance))
    rows = np.zeros(len(drawn), EXAMPLE)
    rows["norm_key"], rows["factors"] = closed.norm_keys[drawn], factors.take(drawn, axis=1).T
    rows["sampling"] = per_machine
    for name, values in said.items():
        rows[name] = values[drawn]
    columns = [np.full(len(drawn), Head.TENANT, np.int16), subject[drawn], closed.spread(closed.ends_us)[drawn]]
    names = [closed.jobs.take(drawn), closed.tasks.take(drawn)]
    weight = (1 / chance[drawn]).astype(np.float32)
    return pa.table([*columns, *names, weight, encode(rows)], schema=EXAMPLES)
