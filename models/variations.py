"""Variations on training series, with the shifts, ramps and drifts that a handful of jobs seldom show.

A network that has met only noise around a level expects every move to be undone, and on any other job it does worse
than repeating the last value.
"""

import numpy as np

from models.scaling import LARGEST, MEASURE_COUNT, PAIRED

_GROUP = np.array([measure // 2 if measure < PAIRED else measure - PAIRED // 2 for measure in range(MEASURE_COUNT)])
"""An average and its peak move together."""


@np.errstate(over="ignore", invalid="ignore")
def vary(series: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Returns (n, windows, 8) series with their own movement damped and lasting changes laid over them.

    What is missing stays missing.
    """
    rows, windows, _ = series.shape
    once, each = (rows, 1, _GROUP.max() + 1), (rows, windows, _GROUP.max() + 1)

    def size(least: float, most: float, chance: float) -> np.ndarray:
        return np.exp(random.uniform(np.log(least), np.log(most), once)) * (random.random(once) < chance)

    shocks = random.standard_t(3, each)
    walk = size(0.003, 0.15, 0.5) * shocks
    swell = size(0.003, 0.08, 0.3) * (shocks + np.roll(shocks, 1, axis=1) + np.roll(shocks, 2, axis=1))
    ramp = size(0.003, 0.1, 0.3) * random.normal(size=once)
    shifts = size(0.05, 1.5, 0.5) * random.normal(size=each) * (random.random(each) < 0.12)
    # A climb that is now and then undone, as by a restart or a garbage collection, more likely goes on than not.
    time = np.arange(windows)[:, None]
    climb = size(0.005, 0.15, 0.3) * (time - np.maximum.accumulate(time * (random.random(each) < 0.08), axis=1))
    change = (np.exp(np.cumsum(walk + swell + ramp + shifts, axis=1).clip(-3, 3)) * (1 + climb))[:, :, _GROUP]

    known = (series >= 0) & (series <= LARGEST)
    known[random.random(rows) < 0.2, :, 1:PAIRED:2] = False  # Many sources report no peaks.
    level = np.where(known, series, 0).sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
    kept = np.minimum(size(0.02, 2, 1), 1)[:, :, _GROUP]
    return np.where(known, ((level + kept * (series - level)) * change).clip(0, LARGEST), np.nan).astype(np.float32)
