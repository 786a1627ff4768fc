"""Splits a frame where state is swept, so that it does not matter where frames end."""

import numpy as np
import pyarrow as pa

from records.schema import running_clock


def periods(records: pa.Table, now_us: int, period_us: int) -> list[tuple[int, int, int]]:
    """Returns the first row, the end and the beginning time of each part that lies within one period of the clock."""
    clock_us = running_clock(records, now_us)
    if not len(clock_us) or clock_us[0] // period_us == clock_us[-1] // period_us:
        return [(0, len(clock_us), int(clock_us[0]) if len(clock_us) else now_us)]
    starts = [0, *(np.flatnonzero(np.diff(clock_us // period_us)) + 1).tolist()]
    return list(zip(starts, [*starts[1:], len(clock_us)], clock_us[starts].tolist(), strict=True))
