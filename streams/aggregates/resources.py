"""Requested and used resources over time, as changes of level: a run of a month costs two entries, like any other."""

import numpy as np

from storage.aggregate_tables import CONSUMED, FEATURES, HELD, REQUESTED, WINDOW_US, Aggregate
from storage.totals import Chunk
from streams.aggregates.facts import Facts
from streams.aggregates.lives import Mark
from streams.aggregates.memory import SILENT_US, SWEEP_US
from streams.aggregates.summing import summed


def requested(facts: Facts) -> Chunk | None:
    rows, parts = facts.rows, []
    if len(chosen := facts.marked(Mark.HOLDS).nonzero()[0]):
        parts.append(_changes(rows["time_us"][chosen], {name: rows[name][chosen] for name in HELD}))
    if len(gone := facts.abandoned):
        released = {"running": -1.0 * ~gone["alloc_set"]}
        for resource in ("cpu", "memory"):
            released[f"{resource}_requested"] = -np.nan_to_num(gone[f"{resource}_request"]) * ~gone["hosted"]
        parts.append(_changes(-((gone["last_us"] + SILENT_US) // -SWEEP_US) * SWEEP_US, released))
    return summed(REQUESTED, *parts) if parts else None


def consumed(facts: Facts) -> Chunk | None:
    if not len(windows := facts.windows):
        return None
    levels = {"measured": np.ones(len(windows))}
    for resource in ("cpu", "memory"):
        used, request = facts.features[:, FEATURES.index(f"{resource}_avg")], windows[f"{resource}_request"]
        known = ~np.isnan(used)
        levels[f"{resource}_used"] = np.where(known, used, 0)
        levels[f"{resource}_compared"] = np.where(known & (request > 0), used, 0)
        levels[f"{resource}_granted"] = np.where(known & (request > 0), request, 0)
    return spanning(CONSUMED, windows, levels)


def spanning(aggregate: Aggregate, windows: np.ndarray, levels: dict[str, np.ndarray]) -> Chunk:
    """Raises each level for the length of its window. Most windows have the same span as the one before."""
    start_us, end_us = windows["start_us"].copy(), windows["time_us"].copy()
    firsts = np.flatnonzero(np.r_[True, (start_us[1:] != start_us[:-1]) | (end_us[1:] != end_us[:-1])])
    levels = {name: np.add.reduceat(level, firsts) for name, level in levels.items()}
    ends = _changes(end_us[firsts], {name: -level for name, level in levels.items()})
    return summed(aggregate, _changes(start_us[firsts], levels), ends)


def _changes(time_us: np.ndarray, levels: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    slot = time_us // WINDOW_US
    left_us = ((slot + 1) * WINDOW_US - time_us).astype(np.float64)
    return {"slot": slot, **levels, **{f"{name}_us": change * left_us for name, change in levels.items()}}
