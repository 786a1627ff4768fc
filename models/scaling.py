"""Turns usage histories into inputs that are free of scale, so that one network serves any units."""

from typing import NamedTuple

import numba
import numpy as np

from records.schema import MEASURES

HISTORY_WINDOWS = 10
HORIZON_WINDOWS = 6
MEASURE_COUNT = len(MEASURES)
MEMORY_AVG, MEMORY_PEAK = MEASURES.index("memory_avg"), MEASURES.index("memory_peak")
MEMORY_ASSIGNED = MEASURES.index("memory_assigned")

PAIRED = 4
"""The first four measures are two pairs of an average and a peak, which share a unit."""

STEP_INPUTS = MEASURE_COUNT + 2 * PAIRED
"""A step holds the deviations of all measures, then the levels of the pairs, then those levels' fourth roots."""

PROFILE_INPUTS = 16
STEADY_CHANGES = 5
LARGEST = np.float32(1e36)
"""Larger values count as missing, so that sums of ten stay within float32."""

_TINY = np.float32(1e-36)
_ZERO, _HALF, _ONE, _TWO = np.float32(0), np.float32(0.5), np.float32(1), np.float32(2)


class Scaled(NamedTuple):
    steps: np.ndarray
    """(n, 10, 16): what the LSTM reads. What is missing is 0."""
    profiles: np.ndarray
    """(n, 8, 16): each measure's own history, in a form that is the same for all measures."""
    last: np.ndarray
    """(n, 8): the latest known value, or NaN."""
    spread: np.ndarray
    """(n, 8): the mean distance of the earlier values from the last, and the unit of a forecast move."""
    top: np.ndarray
    """(n, 8): the highest value."""
    holding: np.ndarray
    """(n, 8): true where the last two values are equal."""
    course: np.ndarray
    """(n, 8): 1 where the last five changes were all up, -1 where they were all down, and otherwise 0."""


def scale(history: np.ndarray) -> Scaled:
    """Each row's result depends on that row alone. A negative, infinite or NaN value is missing."""
    rows = len(history)
    scaled = Scaled(
        np.empty((rows, HISTORY_WINDOWS, STEP_INPUTS), np.float32),
        np.empty((rows, MEASURE_COUNT, PROFILE_INPUTS), np.float32),
        np.full((rows, MEASURE_COUNT), np.nan, np.float32),
        np.zeros((rows, MEASURE_COUNT), np.float32),
        np.zeros((rows, MEASURE_COUNT), np.float32),
        history[:, -1] == history[:, -2],
        np.empty((rows, MEASURE_COUNT), np.float32),
    )
    _fill(np.ascontiguousarray(history, np.float32), *scaled)
    return scaled


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _fill(
    history: np.ndarray,
    steps: np.ndarray,
    profiles: np.ndarray,
    last: np.ndarray,
    spread: np.ndarray,
    top: np.ndarray,
    holding: np.ndarray,
    course: np.ndarray,
) -> None:
    deviations = np.empty(HISTORY_WINDOWS, np.float32)
    for row in range(len(history)):
        for measure in range(MEASURE_COUNT):
            latest, highest, distance, known = np.float32(np.nan), _ZERO, _ZERO, 0
            for window in range(HISTORY_WINDOWS):
                value = history[row, window, measure]
                if _ZERO <= value <= LARGEST:
                    latest, highest, known = value, max(highest, value), known + 1
            for window in range(HISTORY_WINDOWS):
                value = history[row, window, measure]
                deviations[window] = value - latest if _ZERO <= value <= LARGEST else _ZERO
                distance += abs(deviations[window])
            distance /= np.float32(max(known - 1, 1))
            last[row, measure], top[row, measure], spread[row, measure] = latest, highest, distance

            net_rises = 0
            for window in range(HISTORY_WINDOWS - STEADY_CHANGES, HISTORY_WINDOWS):
                change = history[row, window, measure] - history[row, window - 1, measure]
                net_rises += int(change > 0) - int(change < 0)
            course[row, measure] = int(net_rises == STEADY_CHANGES) - int(net_rises == -STEADY_CHANGES)

            per_spread, per_top = _ONE / max(distance, _TINY), _ONE / max(highest, _TINY)
            for window in range(HISTORY_WINDOWS):
                deviation = deviations[window] * per_spread
                deviations[window] = deviation / (_ONE + _HALF * abs(deviation))
                steps[row, window, measure] = profiles[row, measure, window] = deviations[window]
            # The last window's deviation is always 0, so the median takes its place.
            profiles[row, measure, 9], profiles[row, measure, 10], profiles[row, measure, 11] = _order(deviations)
            profiles[row, measure, 12] = np.log(distance * per_top + np.float32(1e-4)) / 3 + 1
            profiles[row, measure, 13] = _TWO * latest * per_top - _ONE if known else _ZERO
            profiles[row, measure, 14] = 1 - known / HISTORY_WINDOWS
            profiles[row, measure, 15] = holding[row, measure]

        for measure in range(PAIRED):
            per_top = _ONE / max(top[row, measure], top[row, measure ^ 1], _TINY)
            for window in range(HISTORY_WINDOWS):
                value = history[row, window, measure]
                level, root = _ZERO, _ZERO
                if _ZERO <= value <= LARGEST:
                    # The root tells a task that is idle from one that has stopped.
                    level, root = (
                        _TWO * value * per_top - _ONE,
                        np.float32(3) * np.sqrt(np.sqrt(value * per_top)) - _TWO,
                    )
                steps[row, window, MEASURE_COUNT + measure] = level
                steps[row, window, MEASURE_COUNT + PAIRED + measure] = root


@numba.njit(cache=True, inline="always")
def _order(values: np.ndarray) -> tuple[float, float, float]:
    """Sorts ten values in place, without branches, and returns their median, highest and lowest."""
    for sweep in range(HISTORY_WINDOWS):
        for pair in range(HISTORY_WINDOWS // 2 - sweep % 2):
            at = 2 * pair + sweep % 2
            left, right = values[at], values[at + 1]
            values[at], values[at + 1] = (left if left < right else right), (left if left > right else right)
    return _HALF * (values[4] + values[5]), values[9], values[0]
