"""What the models of CPI and of interference know of a task in a window, and the examples that they learn from.

CPU and memory are shares of the machine, and CPI is its logarithm. No factor reads any CPI of the window itself.
Factors travel as an array of (factors, rows), with NaN for what is unknown.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from models.examples import Columns, Head, decode

GROUPS = {
    "static, single": ("online", "cpu_request", "memory_request", "job_norm"),
    "static, multi": ("neighbours", "online_neighbours", "cpu_requested", "memory_requested"),
    "dynamic, single": (
        *("last_cpi", "recent_cpi", "usual_cpi", "cpi_spread", "readings", "share", "bandwidth", "network"),
        "unread",  # how long ago its last CPI was read
        *("cpu", "cpu_over_usual", "cpu_over_last", "memory", "mai", "mai_over_usual", "mai_over_last"),
    ),
    "dynamic, multi": (
        *("online_load", "offline_load", "machine_cpu", "machine_memory"),
        "surge",  # how far the neighbours' CPU is above their usual
        "blind_surge",  # the same, of those whose memory accesses are unknown
        "traffic",  # the greatest rise in a neighbour's CPU times memory accesses
        "hunger",  # the greatest rise in memory accesses per instruction, among the neighbours that are bursting
        "suspicion",  # the same, weighed with how often that neighbour's earlier bursts went with a slowdown
        "pressure",  # the sum of each neighbour's rise in CPU times its rise in memory accesses per instruction
        "last_pressure",
        "last_slowdown",  # how far the neighbours' last CPI was above their usual
    ),
}
NAMES = tuple(name for names in GROUPS.values() for name in names)

EXAMPLE = np.dtype(
    [
        ("norm_key", np.int64),
        *((name, np.float32) for name in ("cpi", "label", "predicted_cpi", "interference_score")),
        ("sampling", np.float32),
        ("factors", np.float32, len(NAMES)),
    ]
)
"""A reading of CPI, with what was known and what was said of it. The label is 1, 0, or NaN if there was no norm."""


def places(*names: str) -> list[int]:
    return [NAMES.index(name) for name in names]


@dataclass(frozen=True)
class Readings(Columns):
    """EXAMPLE rows in order of time."""

    time_us: np.ndarray
    rows: np.ndarray

    @property
    def factors(self) -> np.ndarray:
        return np.ascontiguousarray(self.rows["factors"].T)

    @property
    def predicted(self) -> "Readings":
        """Leaves out the first reading of a task whose job has no norm, about which nothing can be said."""
        return self[~np.isnan(self.rows["predicted_cpi"])]

    @property
    def labelled(self) -> "Readings":
        return self[~np.isnan(self.rows["label"])]


def readings(examples: pa.Table) -> Readings:
    examples, rows = decode(examples, (Head.TENANT,), EXAMPLE)
    return Readings(examples["time_us"].to_numpy(), rows)
