"""Each job's usual CPI on each platform, which is what interference is measured against."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from models.factors import Readings
from records.schema import HOUR_US, MINUTE_US

LEAST_MARGIN = math.log(1.2)
DEVIATIONS = 3
FEWEST_READINGS = 20
MOST_NORMS = 100_000
EXAMPLES_PER_HOUR = 2500

NORM = np.dtype([("key", np.int64), ("log_cpi", np.float32), ("spread", np.float32), ("time_us", np.int64)])
"""`key` is a hash of the job and the platform, and `time_us` that of its latest reading."""


def margin(spread: np.ndarray) -> np.ndarray:
    """Returns by how much log CPI must pass its norm to be well above it."""
    return np.fmax(DEVIATIONS * spread, LEAST_MARGIN)


@dataclass(frozen=True, eq=False)
class Norms:
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, NORM))
    """In order of key."""
    sampling: float = 2.0
    """How many of a machine's readings in a window become examples. No partition knows how large its cluster is."""

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the norm of log CPI and its standard deviation for each key, or NaN."""
        found = np.full((2, len(keys)), np.nan, np.float32)
        if len(self.rows):
            rows = self.rows.take(np.searchsorted(self._keys, keys), mode="clip")
            found = np.where(rows["key"] == keys, [rows["log_cpi"], rows["spread"]], found)
        return found[0], found[1]

    @cached_property
    def _keys(self) -> np.ndarray:
        return self.rows["key"].copy()

    def fit(self, data: Readings) -> "Norms":
        """Returns the norms that these readings give and the latest of the others, or itself if none changes."""
        rows = np.concatenate([_measured(data), self.rows])
        rows = rows[np.unique(rows["key"], return_index=True)[1]]
        rows = rows[np.sort(np.argsort(-rows["time_us"], kind="stable")[:MOST_NORMS])]
        sampling = _sampling(data) if len(data) else self.sampling
        return self if np.array_equal(rows, self.rows) and sampling == self.sampling else Norms(rows, sampling)


def _sampling(data: Readings) -> float:
    """Halves or doubles that of the latest readings, until the examples that are kept would span many hours."""
    time_us, sampling = data.time_us, float(data.rows["sampling"][-1])
    span_us = min(time_us[-1] - time_us[0] + 5 * MINUTE_US, HOUR_US)
    per_hour = (time_us > time_us[-1] - HOUR_US).sum() * HOUR_US / span_us
    return min(max(sampling * 2.0 ** int(math.log2(EXAMPLES_PER_HOUR / per_hour)), 2.0**-12), 16.0)


def _measured(data: Readings) -> np.ndarray:
    """The norm is the median. Interference only raises CPI, so the spread is taken from the readings below it."""
    order = np.lexsort((data.rows["cpi"], data.rows["norm_key"]))
    log_cpi = np.log(data.rows["cpi"][order])
    keys, first, group, count = np.unique(data.rows["norm_key"][order], True, True, True)
    rows = np.zeros(len(keys), NORM)
    rows["key"], rows["log_cpi"] = keys, log_cpi[first + (count - 1) // 2]
    below = (rows["log_cpi"][group] - log_cpi).clip(0, 0.7)
    rows["spread"] = math.sqrt(2 * math.pi) * np.bincount(group, below) / count
    np.maximum.at(rows["time_us"], group, data.time_us[order])
    return rows[count >= FEWEST_READINGS]
