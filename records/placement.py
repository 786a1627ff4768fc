"""The partition of each record: by its family, and again by its machine, in a narrow stream for the machines step."""

from itertools import accumulate, pairwise
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from records.codes import ENDS, FAILURES, EventType, Kind, Tier
from records.schema import column, running_clock, taken

NARROW = (
    *("kind", "time_us", "seq", "family", "before_trace", "late", "type", "job", "task", "machine", "reason"),
    *("tier", "scheduling_class", "alloc_set", "cpu_request", "memory_request"),
    *("start_us", "cut_short", "cpu_avg", "cpu_peak", "memory_avg", "cpi", "mai"),
    *("platform", "cpu_capacity", "memory_capacity"),
    *("cpu_share", "memory_share", "memory_assigned", "memory_bandwidth", "network_in", "network_out"),
    *("disk_io_avg", "load_1"),
)
DEDICATED = "-1"
"""Google's traces give all dedicated machines this id, so it is no one machine, and its tasks are no neighbours."""

_TENANCY = pa.array([EventType.SCHEDULE, *ENDS], pa.int8())
_FAILURES = pa.array(FAILURES, pa.int8())
_DEDICATED = pa.scalar(DEDICATED)


def is_online(tier: np.ndarray, scheduling_class: np.ndarray) -> np.ndarray:
    """Marks the tasks that are sensitive to latency, or in production or above. What is unknown is NaN or below 0."""
    return (scheduling_class >= 2) | (tier >= Tier.PRODUCTION)


def on_machines(records: pa.Table, earlier_us: int = 0) -> pa.Table:
    """Returns the narrow stream of a whole cluster: usage, starts and ends that name a machine, and machine events.

    `earlier_us` is the cluster's clock before the records. A partition cannot tell from its own share what the clock
    was when a late record or a machine event came, so these carry it as `arrived_us`.
    """
    narrow, wanted = _narrowed(records, earlier_us)
    return narrow.filter(wanted)


def by_machine(records: pa.Table, partitions: int, earlier_us: int = 0) -> list[pa.Table]:
    """Returns the narrow stream of each partition, which holds all records of its own machines.

    A machine is judged against the rest of the cluster, so failures and machine events also go to every other
    partition, marked `elsewhere`.
    """
    narrow, wanted = _narrowed(records, earlier_us)
    rows = np.flatnonzero(wanted)
    machines = column(narrow, "machine").cast(pa.binary()).dictionary_encode()
    digests = np.fromiter(map(crc32, machines.dictionary.to_pylist()), np.int64)
    homes = (digests % partitions)[machines.indices.take(rows).to_numpy()]
    for_all = (_has_type(narrow, _FAILURES) | (narrow["kind"].to_numpy() == Kind.MACHINE.value))[rows]
    shares = [np.flatnonzero((homes == partition) | for_all) for partition in range(partitions)]
    foreign = np.concatenate([homes[share] != partition for partition, share in enumerate(shares)])
    dealt = taken(narrow, rows[np.concatenate(shares)]).append_column("elsewhere", pa.array(foreign, mask=~foreign))
    return _cut(dealt, shares)


def by_family(records: pa.Table, partitions: int) -> list[pa.Table]:
    """Returns the records of each partition."""
    homes = records["family"].to_numpy() % partitions
    shares = [np.flatnonzero(homes == partition) for partition in range(partitions)]
    return _cut(taken(records, np.concatenate(shares)), shares)


def _narrowed(records: pa.Table, earlier_us: int) -> tuple[pa.Table, np.ndarray]:
    """Returns the narrow stream's columns for all the records, and marks the records that belong in it."""
    kind, time_us = records["kind"].to_numpy(), records["time_us"].to_numpy()
    placed = pc.not_equal(column(records, "machine"), _DEDICATED).fill_null(False).to_numpy(zero_copy_only=False)
    # Against an enum's member, NumPy would widen the whole column first.
    wanted = placed & (kind != Kind.ATTRIBUTE.value) & ((kind != Kind.TASK.value) | _has_type(records, _TENANCY))
    present, clock_us = set(records.column_names), running_clock(records, earlier_us)
    narrow = records.select([name for name in NARROW if name in present])
    return narrow.append_column("arrived_us", pa.array(clock_us, mask=clock_us == time_us)), wanted


def _has_type(records: pa.Table, types: pa.Array) -> np.ndarray:
    return pc.is_in(column(records, "type"), types).to_numpy(zero_copy_only=False)


def _cut(records: pa.Table, shares: list[np.ndarray]) -> list[pa.Table]:
    """Cuts apart shares that were taken together: on few rows, a take costs by the call."""
    bounds = accumulate(map(len, shares), initial=0)
    return [records.slice(start, end - start) for start, end in pairwise(bounds)]
