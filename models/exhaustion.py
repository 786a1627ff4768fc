"""Says how long a task that is growing towards its memory limit has left."""

import numpy as np

from models.forecast import Forecast
from models.scaling import MEMORY_AVG, MEMORY_PEAK

DUE_WINDOWS = 12


def windows_left(history: np.ndarray, forecast: Forecast, limit: np.ndarray) -> np.ndarray:
    """Returns the windows until memory reaches `limit`, or +inf for a task that is not growing towards it."""
    growth = np.diff(history[:, -6:, MEMORY_AVG], axis=1)
    room = limit - history[:, -1, MEMORY_PEAK]
    with np.errstate(all="ignore"):
        left = room / growth.mean(axis=1)
    due = (growth > 0).all(axis=1) & (room > 0) & (left <= DUE_WINDOWS) & (forecast.memory_bound > 0)
    return np.where(due, left, np.inf).astype(np.float32)
