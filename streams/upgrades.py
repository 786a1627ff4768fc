"""Brings the arrays of an earlier release's checkpoint to today's layouts.

Version 1 also lacks the machines, the detectors and the labels, which then start afresh.
"""

import numpy as np

from streams import layout as tasks
from streams.aggregates import memory
from streams.aggregates.facts import LARGEST
from streams.layout import f4, f8, i4, i8, layout

_SERIES_2 = layout(
    **dict.fromkeys(("key", "seq", "start_us", "end_us"), i8),
    **dict.fromkeys(("machine", "task", "count", "follows"), i4),
    run_start_us=i8,
    run_windows=i4,
    values=(f4, (10, 8)),
)
_AGGREGATED_SERIES_2 = layout(key=i8, task=i4, runs=(i4, 2), ends_us=(i8, 2), features=(f8, (2, 15)), used=(f8, 13))


def upgraded(arrays: dict[str, np.ndarray], version: int) -> dict[str, np.ndarray]:
    """Returns what `ClusterState.from_arrays` takes."""
    if version < 3:
        # Headers began with a format of their own, series kept a window that was never read, and last windows
        # were in double precision.
        arrays |= {name: arrays[name][1:] for name in arrays if name.endswith("header")}
        series, aggregated = arrays["series"].view(_SERIES_2), arrays["aggregates.series"].view(_AGGREGATED_SERIES_2)
        arrays["series"] = _rows(tasks.SERIES, series, values=series["values"][:, 1:])
        arrays["aggregates.series"] = _rows(
            memory.SERIES, aggregated, features=aggregated["features"].clip(max=LARGEST)
        )
    return arrays


def _rows(kind: np.dtype, old: np.ndarray, **changed: np.ndarray) -> np.ndarray:
    rows = np.zeros(len(old), kind)
    for name in kind.names or ():
        rows[name] = changed.get(name, old[name])
    return rows.view(np.uint8)
