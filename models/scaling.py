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

_BLOCK_ROWS = 32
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
        np.empty((rows, MEASURE_COUNT), np.bool_),
        np.zeros((rows, MEASURE_COUNT), np.float32),
    )
    _fill(np.ascontiguousarray(history, np.float32), scaled.steps, scaled.profiles, *map(np.ravel, scaled[2:]))
    return scaled


# A series is one measure of one row. Below, the innermost loops run over many series, which the processor does eight
# at a time. `values` is (windows, series), and `profile` is (profile inputs, series).
_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")


@_compiled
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
    for first in range(0, len(history), _BLOCK_ROWS):
        rows = min(_BLOCK_ROWS, len(history) - first)
        own = slice(first * MEASURE_COUNT, (first + rows) * MEASURE_COUNT)
        values = np.empty((HISTORY_WINDOWS, rows * MEASURE_COUNT), np.float32)
        for row in range(rows):
            for window in range(HISTORY_WINDOWS):
                for measure in range(MEASURE_COUNT):
                    values[window, row * MEASURE_COUNT + measure] = history[first + row, window, measure]
        _trend(values, holding[own], course[own])
        profile = _profile(values, last[own], spread[own], top[own], holding[own])
        levels, roots = _levels(values, top[own])
        for row in range(rows):
            for window in range(HISTORY_WINDOWS):
                step, series = steps[first + row, window], row * MEASURE_COUNT
                for measure in range(MEASURE_COUNT):
                    step[measure] = profile[window, series + measure]
                for measure in range(PAIRED):
                    step[MEASURE_COUNT + measure] = levels[window, series + measure]
                    step[MEASURE_COUNT + PAIRED + measure] = roots[window, series + measure]
        _add_order(profile)
        for row in range(rows):
            for measure in range(MEASURE_COUNT):
                for place in range(PROFILE_INPUTS):
                    profiles[first + row, measure, place] = profile[place, row * MEASURE_COUNT + measure]


@_compiled
def _is_known(value: np.float32) -> np.bool_:
    return (value >= _ZERO) & (value <= LARGEST)


@_compiled
def _trend(values: np.ndarray, holding: np.ndarray, course: np.ndarray) -> None:
    for window in range(HISTORY_WINDOWS - STEADY_CHANGES, HISTORY_WINDOWS):
        for series in range(len(course)):
            change = values[window, series] - values[window - 1, series]
            course[series] += np.float32(change > 0) - np.float32(change < 0)
    for series in range(len(course)):
        course[series] = np.float32(course[series] == STEADY_CHANGES) - np.float32(course[series] == -STEADY_CHANGES)
        holding[series] = values[HISTORY_WINDOWS - 1, series] == values[HISTORY_WINDOWS - 2, series]


@_compiled
def _profile(
    values: np.ndarray, last: np.ndarray, spread: np.ndarray, top: np.ndarray, holding: np.ndarray
) -> np.ndarray:
    """Fills `last`, `spread` and `top`. The profile begins with each window's deviation, and lacks their order."""
    count = len(last)
    profile, known = np.empty((PROFILE_INPUTS, count), np.float32), np.zeros(count, np.float32)
    for window in range(HISTORY_WINDOWS):
        for series in range(count):
            value, latest, highest = values[window, series], last[series], top[series]
            last[series] = value if _is_known(value) else latest
            top[series] = value if _is_known(value) & (value > highest) else highest
            known[series] += np.float32(_is_known(value))
    for window in range(HISTORY_WINDOWS):
        for series in range(count):
            value, latest = values[window, series], last[series]
            profile[window, series] = deviation = value - latest if _is_known(value) else _ZERO
            spread[series] += abs(deviation)
    per_spread = np.empty(count, np.float32)
    for series in range(count):
        spread[series] /= max(known[series] - _ONE, _ONE)
        per_spread[series], per_top = _ONE / max(spread[series], _TINY), _ONE / max(top[series], _TINY)
        profile[12, series] = np.log(spread[series] * per_top + np.float32(1e-4)) / 3 + 1
        profile[13, series] = _TWO * last[series] * per_top - _ONE if known[series] else _ZERO
        profile[14, series] = 1 - known[series] / HISTORY_WINDOWS
        profile[15, series] = holding[series]
    for window in range(HISTORY_WINDOWS):
        for series in range(count):
            deviation = profile[window, series] * per_spread[series]
            profile[window, series] = deviation / (_ONE + _HALF * abs(deviation))
    return profile


@_compiled
def _levels(values: np.ndarray, top: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the values over their pair's highest, and the roots, which tell an idle task from one that stopped."""
    levels, roots, per_top = np.empty_like(values), np.empty_like(values), np.empty_like(top)
    for series in range(len(top)):
        per_top[series] = _ONE / max(top[series], top[series ^ 1], _TINY)
    for window in range(HISTORY_WINDOWS):
        for series in range(len(top)):
            value = values[window, series]
            level = _TWO * value * per_top[series] - _ONE
            root = np.float32(3) * np.sqrt(np.sqrt(value * per_top[series])) - _TWO
            levels[window, series] = level if _is_known(value) else _ZERO
            roots[window, series] = root if _is_known(value) else _ZERO
    return levels, roots


@_compiled
def _add_order(profile: np.ndarray) -> None:
    """Notes the deviations' median, highest and lowest. The last window's is always 0, so the median replaces it."""
    ordered = profile[:HISTORY_WINDOWS].copy()
    for sweep in range(HISTORY_WINDOWS):
        for at in range(sweep % 2, HISTORY_WINDOWS - 1, 2):
            lower, upper = ordered[at], ordered[at + 1]
            for series in range(len(lower)):
                left, right = lower[series], upper[series]
                lower[series], upper[series] = (left if left < right else right), (left if left > right else right)
    for series in range(profile.shape[1]):
        profile[9, series] = _HALF * (ordered[4, series] + ordered[5, series])
        profile[10, series], profile[11, series] = ordered[9, series], ordered[0, series]
