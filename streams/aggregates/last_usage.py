"""What runs used in their last window, by how they ended."""

import numpy as np

from storage.aggregate_tables import FEATURES, LAST_MEMORY, LAST_USAGE
from storage.totals import Chunk
from streams.aggregates.facts import Facts
from streams.aggregates.summing import power_of_two, summed

DECILE_TOLERANCE = 2e-6
"""Last windows are kept in single precision, in which 0.7 lies just below 0.7."""


def last_memory(facts: Facts) -> Chunk | None:
    if not len(facts.last_windows):
        return None
    last = _columns(facts.last_windows)
    last["memory_class"] = np.minimum(np.floor(last["memory_ratio"] * 10 + DECILE_TOLERANCE), 9) + 1
    for name, measure in (("average_over", "memory_avg"), ("peak_over", "memory_peak")):
        excess = last[measure] - last["memory_assigned"]
        last[name] = np.where(np.isnan(excess), np.nan, excess > 0)
    return summed(LAST_MEMORY, last)


def last_usage(facts: Facts) -> Chunk | None:
    if not len(facts.last_windows):
        return None
    last = _columns(facts.last_windows)
    for name, measure in (("cpu_from", "cpu_avg"), ("memory_from", "memory_peak")):
        last[name] = power_of_two(last[measure])
        last[measure] = np.where(np.isnan(last[measure]), 0, last[measure] * last["runs"])
    return summed(LAST_USAGE, last)


def _columns(last_windows: np.ndarray) -> dict[str, np.ndarray]:
    features = dict(zip(FEATURES, last_windows["features"].T, strict=True))
    return features | {"outcome": last_windows["outcome"], "runs": last_windows["sign"]}
