"""Says how long a task that is growing towards its memory limit has left."""

from typing import NamedTuple

import numpy as np

from models.forecast import Forecast
from models.scaling import MEMORY_AVG, MEMORY_PEAK


class Trend(NamedTuple):
    """A straight line through the latest windows, and what it takes to believe it."""

    windows: int
    least_fit: float
    """The share of memory's variance that the line must explain."""
    least_rise: float
    """How far the line must have risen, as a share of the limit."""
    least_pace: float
    """Growth in the last two windows, over the line's. Less is a warm-up that is levelling off."""
    due_windows: float
    """The most time left that is announced. Further off, a leak cannot be told from a warm-up."""
    due_minutes: float = 0
    """More time than that is announced if windows are so short that it is less than this."""


STEADY = Trend(10, 0.98, 0.01, 0.98, 6, due_minutes=30)
"""A slow leak, or any leak seen through short windows, rises little in ten of them, and must be all the straighter."""

TRENDS = (Trend(4, 0.93, 0.5, 0.98, 6), Trend(10, 0.8, 0.05, 0.98, 6), STEADY)
"""The shorter the evidence, the clearer it must be."""

TRENDS_AFTER_FAILURE = (Trend(4, 0.93, 0.5, 0.7, 6), Trend(7, 0.8, 0.12, 0.7, 8), Trend(10, 0.5, 0.04, 0.7, 8), STEADY)
"""A job's tasks run the same code. Once one has failed, growth in any is less likely to be a harmless warm-up."""

LEAST_SHARE = 0.6
"""Below this share of the limit, the bound on peak memory rules out exhaustion."""

RECENT_WINDOWS = 3


def windows_left(
    history: np.ndarray, forecast: Forecast, limit: np.ndarray, job_failed: np.ndarray, window_minutes: np.ndarray
) -> np.ndarray:
    """Returns the windows until peak memory reaches `limit`, or +inf unless it is growing and soon due.

    `history` holds the current run's windows only. A limit of 0 or NaN is no limit. `job_failed` is true where
    a task of the same job has failed before.
    """
    left = np.full(len(history), np.inf, np.float32)
    rows = np.flatnonzero((limit > 0) & (forecast.memory_bound >= LEAST_SHARE * limit))
    if not len(rows):
        return left
    average, peak = history[rows, :, MEMORY_AVG], history[rows, :, MEMORY_PEAK]
    with np.errstate(all="ignore"):
        average, peak = np.where(np.isnan(average), peak, average), np.fmax(average, peak)
        # One row a window: sums then run in the same order for a task whatever its batch.
        average, peak = (np.ascontiguousarray(values.T, float) / limit[rows] for values in (average, peak))
        for trends, which in ((TRENDS, ~job_failed[rows]), (TRENDS_AFTER_FAILURE, job_failed[rows])):
            if which.any():
                shares = average.compress(which, axis=1), peak.compress(which, axis=1)
                left[rows[which]] = _extrapolate(*shares, window_minutes[rows[which]], trends)
    return left


def _extrapolate(
    average: np.ndarray, peak: np.ndarray, window_minutes: np.ndarray, trends: tuple[Trend, ...]
) -> np.ndarray:
    """Takes (windows, tasks) shares of the limit. Growth is read from the average, which spikes hardly move."""
    usual_peak = average[-1] * np.fmin.reduce(peak[-RECENT_WINDOWS:] / average[-RECENT_WINDOWS:])
    room = np.maximum(1 - usual_peak, 0)
    pace = (average[-1] - average[-RECENT_WINDOWS]) / (RECENT_WINDOWS - 1)
    # A task that was already over its limit, and lives, is not held to it.
    climbing = (average[-1] >= np.fmax.reduce(average)) & (average[-2] < 1) & (usual_peak >= LEAST_SHARE)
    left = np.full(len(room), np.inf)
    for trend in trends:
        slope, fit = _line(average[-trend.windows :])
        believed = (fit >= trend.least_fit) & (slope * (trend.windows - 1) >= trend.least_rise)
        estimate = room / np.maximum(slope, pace)  # A leak can speed up.
        soon = (estimate <= trend.due_windows) | (estimate * window_minutes <= trend.due_minutes)
        due = climbing & believed & (pace >= trend.least_pace * slope) & soon
        left = np.where(due, np.minimum(left, estimate), left)
    return left


def _line(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each column's least-squares slope and R², which are NaN if a value is missing."""
    times = np.arange(len(values)) - (len(values) - 1) / 2
    centred = values - sum(values) / len(values)
    covariance = sum(times[:, None] * centred)
    slope = covariance / (times @ times)
    return slope, slope * covariance / sum(centred**2)
