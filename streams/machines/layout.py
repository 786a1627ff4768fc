"""The rows that the machines step keeps. A window is known by its number: its end over `WINDOW_US`.

Like the tasks step, it goes over a frame twice: `follow` sums up the windows and, once they are judged, `watch` looks
for trouble. The fields under `watch` belong to the second pass, and the first leaves them alone.

What has expired counts as absent from that window on, so it does not matter when its row is freed.
"""

import numpy as np

from records.schema import SECOND_US
from streams.layout import f4, flag, i1, i4, i8, layout

WINDOW_S = 300
WINDOW_US = WINDOW_S * SECOND_US
DAY = 288
MONTH = 30 * DAY
CYCLE = 2**15
"""In windows."""

i2 = np.int16

TENANT = layout(
    key=i8,
    job=i8,
    task=i8,
    machine=i4,
    expires=i4,
    began=i4,
    began_s=i2,
    ended_s=i2,
    **dict.fromkeys(("started", "ended", "online", "alloc_set", "fresh"), flag),
    **dict.fromkeys(("cpu_request", "memory_request"), f4),
    # The open window: averages, and the seconds that they cover.
    **dict.fromkeys(("cpu", "memory", "cpi", "mai", "bandwidth", "network", "seconds", "cpi_s"), f4),
    # Earlier windows: how many counted for CPU, CPI and accesses, and the levels. The last three are of log CPI.
    **dict.fromkeys(("windows", "readings", "mai_readings"), i1),
    read=i2,
    **dict.fromkeys(("last_cpu", "usual_cpu", "last_mai", "usual_mai", "last_cpi", "recent", "usual", "spread"), f4),
    watch=layout(mean=f4, variance=f4, covariance=f4, streak=i1, record=i1),
)
"""A task on a machine. `fresh` holds until it has first been part of a closed window.

`read` is the window of its last CPI, modulo `CYCLE`. `record` is the percentage of its recent bursts that it was
blamed for, or -1 before the first.
"""

MACHINE = layout(
    key=i8,
    name=i8,
    platform=i8,
    expires=i4,
    described=flag,
    measured=flag,
    **dict.fromkeys(("cpu_capacity", "memory_capacity", "cpu_share", "memory_share"), f4),
    **dict.fromkeys(("shares_window", "compared", "slowed"), i4),
    watch=layout(window=i4, mean=f4, variance=f4, streak=i1, troubled=i4, told=i4, critical=flag),
)
"""`measured` says that the open window has usage. `told` is the victims in its alert, or 0 if none is open."""

INPUT = layout(
    kind=i1,
    type=i1,
    time_us=i8,
    start_us=i8,
    window=i4,
    tenant=i4,
    machine=i4,
    platform=i8,
    **dict.fromkeys(("online", "alloc_set", "before_trace"), flag),
    **dict.fromkeys(("cpu_request", "memory_request", "cpu_capacity", "memory_capacity"), f4),
    **dict.fromkeys(("cpu_avg", "memory_avg", "cpi", "mai", "cpu_share", "memory_share"), f4),
    **dict.fromkeys(("memory_bandwidth", "network_in", "network_out"), f4),
)
"""A record. `window` is the one that was open when it came."""

STAY = layout(
    tenant=i4,
    window=i4,
    share=f4,
    platform=i8,
    **dict.fromkeys(("cpu_capacity", "memory_capacity", "cpu_share", "memory_share"), f4),
)
"""A tenant's part in a closed window, and what was then known of its machine."""

PROGRESS = layout(window=i4, measured=flag, read=i8, closed=i8)
"""The open window and whether it has usage; and, within a call, the inputs read and the stays written."""


def window_of(time_us: int) -> int:
    """A window holds its end."""
    return -(-time_us // WINDOW_US)
