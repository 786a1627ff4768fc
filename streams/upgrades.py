"""Brings the arrays of an earlier release's checkpoint to today's layouts.

A checkpoint of 0.1.0 also lacks the machines, the detectors and the labels, which then start afresh.
"""

import numpy as np

from streams import layout as tasks
from streams.aggregates import memory
from streams.layout import f4, f8, i4, i8, layout

_SERIES_1 = layout(
    **dict.fromkeys(("key", "seq", "start_us", "end_us"), i8),
    **dict.fromkeys(("machine", "task", "count", "follows"), i4),
    run_start_us=i8,
    run_windows=i4,
    values=(f4, (10, 8)),
)
_AGGREGATED_SERIES_1 = layout(key=i8, task=i4, runs=(i4, 2), ends_us=(i8, 2), features=(f8, (2, 15)), used=(f8, 13))


def upgraded(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Takes and returns what `ClusterState.arrays` gives. The first number of a part's header is its format."""
    if arrays["header"][0] == 1:  # it kept one window more than is ever read
        old = arrays["series"].view(_SERIES_1)
        arrays["series"] = _rows(tasks.SERIES, old, values=old["values"][:, 1:])
        arrays["header"][0] = 2
    if arrays["aggregates.header"][0] == 1:  # last windows were in double precision
        arrays["aggregates.series"] = _rows(memory.SERIES, arrays["aggregates.series"].view(_AGGREGATED_SERIES_1))
        arrays["aggregates.header"][0] = 2
    return arrays


def _rows(kind: np.dtype, old: np.ndarray, **changed: np.ndarray) -> np.ndarray:
    rows = np.zeros(len(old), kind)
    for name in kind.names or ():
        rows[name] = changed.get(name, old[name])
    return rows.view(np.uint8)
