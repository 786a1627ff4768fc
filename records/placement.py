"""The second, narrow stream: what the machines step needs of each record, and the partition that it belongs to."""

from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from records.codes import ENDS, FAILURES, EventType, Kind, Tier
from records.schema import column, running_clock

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
_NOWHERE = pa.array([None, DEDICATED], pa.string())


def is_online(tier: np.ndarray, scheduling_class: np.ndarray) -> np.ndarray:
    """Marks the tasks that are sensitive to latency, or in production or above. What is unknown is NaN or below 0."""
    return (scheduling_class >= 2) | (tier >= Tier.PRODUCTION)


def on_machines(records: pa.Table, earlier_us: int = 0) -> pa.Table:
    """Returns the narrow stream of a whole cluster: usage, starts and ends that name a machine, and machine events.

    `earlier_us` is the cluster's clock before the records. A partition cannot tell from its own share what the clock
    was when a late record or a machine event came, so these carry it as `arrived_us`.
    """
    kind = records["kind"].to_numpy()
    moves = pc.is_in(column(records, "type"), _TENANCY).to_numpy(zero_copy_only=False)
    placed = ~pc.is_in(column(records, "machine"), _NOWHERE).to_numpy(zero_copy_only=False)
    wanted = placed & (kind != Kind.ATTRIBUTE) & ((kind != Kind.TASK) | moves)
    narrow = records.select([name for name in NARROW if name in records.column_names])
    time_us, clock_us = records["time_us"].to_numpy(), running_clock(records, earlier_us)
    return narrow.append_column("arrived_us", pa.array(clock_us, mask=clock_us == time_us)).filter(wanted)


def by_machine(records: pa.Table, partitions: int, earlier_us: int = 0) -> list[pa.Table]:
    """Returns the narrow stream of each partition, which holds all records of its own machines.

    A machine is judged against the rest of the cluster, so failures and machine events also go to every other
    partition, marked `elsewhere`.
    """
    narrow = on_machines(records, earlier_us)
    machines = column(narrow, "machine").cast(pa.binary()).dictionary_encode()
    digests = np.fromiter(map(crc32, machines.dictionary.to_pylist()), np.int64)
    homes = (digests % partitions)[machines.indices.to_numpy()]
    failed = pc.is_in(column(narrow, "type"), pa.array(FAILURES, pa.int8())).to_numpy(zero_copy_only=False)
    for_all = failed | (narrow["kind"].to_numpy() == Kind.MACHINE)
    shares = []
    for partition in range(partitions):
        rows = np.flatnonzero((homes == partition) | for_all)
        foreign = homes[rows] != partition
        shares.append(narrow.take(rows).append_column("elsewhere", pa.array(foreign, mask=~foreign)))
    return shares
