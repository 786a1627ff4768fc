"""Pairs each run's end with its last window, and moves a task's past usage over when it turns out to be a killer."""

import numpy as np

from records.codes import Kind
from storage.aggregate_tables import FEATURES, KILLER_USAGE
from streams.compiled import inner, kernel
from streams.layout import f8, i1, layout
from streams.runs import LAST_WINDOW_US

LAST_WINDOW = layout(sign=f8, outcome=i1, features=(f8, len(FEATURES)))
"""An ended run's last window. If another follows, the first is taken back with a sign of -1."""


def pair(facts: np.ndarray, series: np.ndarray, features: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, ...]:
    """`features` and `used` have a row for each window among the facts. Returns last windows, and killers' pasts."""
    if not (followed := np.count_nonzero(facts["series"])):
        return np.zeros(0, LAST_WINDOW), np.zeros((0, len(KILLER_USAGE.sums)))
    pairs = np.zeros(len(features) + followed, LAST_WINDOW)
    pasts = np.zeros((np.count_nonzero(facts["became_killer"]), len(KILLER_USAGE.sums)))
    count = _pair(facts, series, features, used, pairs, pasts)
    return pairs[:count], pasts


@kernel
def _pair(
    facts: np.ndarray, series: np.ndarray, features: np.ndarray, used: np.ndarray, pairs: np.ndarray, pasts: np.ndarray
) -> int:
    count = window = killer = 0
    for position in range(len(facts)):
        fact = facts[position]
        if not fact.series or fact.alloc_set:
            continue
        own, side = series[fact.series], fact.run % 2
        if fact.kind != Kind.USAGE and fact.outcome and fact.time_us - own.ends_us[side] > LAST_WINDOW_US:
            own.runs[side] = 0
        has_window = fact.run != 0 and own.runs[side] == fact.run
        if fact.kind == Kind.USAGE:
            _add(own.used, used[window])
            if has_window and fact.outcome:
                count = _emit(pairs, count, -1.0, fact.outcome, own.features[side])
            if fact.run:
                own.runs[side], own.ends_us[side], has_window = fact.run, fact.time_us, True
                _copy(own.features[side], features[window])
            window += 1
        elif fact.became_killer:
            _copy(pasts[killer], own.used)
            killer += 1
        if has_window and fact.outcome:
            count = _emit(pairs, count, 1.0, fact.outcome, own.features[side])
    return count


@inner
def _emit(pairs: np.ndarray, count: int, sign: float, outcome: int, features: np.ndarray) -> int:
    pairs[count].sign, pairs[count].outcome = sign, outcome
    _copy(pairs[count].features, features)
    return count + 1


@inner
def _copy(target: np.ndarray, source: np.ndarray) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@inner
def _add(target: np.ndarray, source: np.ndarray) -> None:
    for index in range(len(source)):
        target[index] += source[index]
