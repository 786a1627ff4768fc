"""The simulator's time: seconds on the trace's clock, with infinity for never."""

import numpy as np

from records.schema import SECOND_US

MINUTE_S = 60
HOUR_S = 3600
DAY_S = 24 * HOUR_S
WINDOW_S = 300
START_S = 600
"""The start of the trace, which is local midnight."""

ONLINE_PEAK_HOUR = 11
BATCH_PEAK_HOUR = 6


def daily_cycle(time_s: np.ndarray, peak_hour: float | np.ndarray) -> np.ndarray:
    """Returns a wave that is 1 at the peak hour of each day and -1 twelve hours later."""
    return np.cos(2 * np.pi * (time_s - START_S - peak_hour * HOUR_S) / DAY_S)


def published_us(time_s: np.ndarray) -> np.ndarray:
    """Returns finite times as the trace writes them: in microseconds, and 0 for what came before its start."""
    return np.where(time_s < START_S, 0, np.rint(time_s * SECOND_US)).astype(np.int64)
