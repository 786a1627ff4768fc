"""Turns usage histories into inputs that are free of scale."""

from typing import NamedTuple

import numba
import numpy as np

from records.schema import MEASURES

HISTORY_WINDOWS = 10
HORIZON_WINDOWS = 6
MEASURE_COUNT = len(MEASURES)
MEMORY_AVG, MEMORY_PEAK = MEASURES.index("memory_avg"), MEASURES.index("memory_peak")


class Scaled(NamedTuple):
    steps: np.ndarray
    last: np.ndarray
    spread: np.ndarray


def scale(history: np.ndarray) -> Scaled:
    return Scaled(*_scale(np.ascontiguousarray(history, np.float32)))


@numba.njit(cache=True, nogil=True)
def _scale(history: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = len(history)
    steps = np.zeros(history.shape, np.float32)
    last = np.full((rows, MEASURE_COUNT), np.nan, np.float32)
    spread = np.zeros((rows, MEASURE_COUNT), np.float32)
    for row in range(rows):
        for measure in range(MEASURE_COUNT):
            total, known = 0.0, 0
            for window in range(HISTORY_WINDOWS - 1, -1, -1):
                value = history[row, window, measure]
                if np.isfinite(value):
                    if known == 0:
                        last[row, measure] = value
                    total += abs(value - last[row, measure])
                    known += 1
            if total > 0:
                spread[row, measure] = total / known
                for window in range(HISTORY_WINDOWS):
                    value = history[row, window, measure]
                    if np.isfinite(value):
                        steps[row, window, measure] = (value - last[row, measure]) / (total / known)
    return steps, last, spread
