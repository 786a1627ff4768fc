"""What intake writes ahead: which process may number records, what it has read, and the frames it has decided on."""

import zlib
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from datetime import timedelta

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from storage import intake_tables as own
from storage import tables
from storage.database import end_frozen_sessions, transaction
from storage.ownership import Fenced, record_gap

LEASE_S = 5


@dataclass(frozen=True)
class Lease:
    topic: str
    epoch: int


@dataclass(frozen=True)
class Position:
    """Every message below `next_offset` is dealt with, except those at the sorted offsets in `waiting`."""

    next_offset: int
    waiting: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    @property
    def first_offset(self) -> int:
        return int(self.waiting[0]) if len(self.waiting) else self.next_offset


@dataclass
class Tally:
    """Where a live cluster's stream stands. `latest_us` is the latest time of any record, machine events included."""

    cluster_id: int
    next_seq: int = 0
    clock_us: int = 0
    latest_us: int = 0
    late: int = 0
    repeats: int = 0
    rejects: int = 0
    heard_us: int = 0
    """The wall time at which its latest record was sent, or 0 until it has sent a heartbeat."""
    silent_us: int = 0
    noticed_us: int = 0
    ended_us: int = 0
    """These three are those of `records.frames.Silence`."""


@dataclass(frozen=True)
class Entry:
    """Released records of one cluster, as an encoded frame that is not yet split by partition."""

    cluster_id: int
    records: int
    through: int
    clock_us: int
    frame: bytes


@dataclass(frozen=True)
class Seen:
    """Digests to add to a block, after deleting the blocks that they replace."""

    block: int
    digests: np.ndarray
    replaces: tuple[int, ...] = ()


@dataclass(frozen=True)
class Commit:
    """`number` counts from 1 within a lease."""

    number: int
    positions: dict[int, Position]
    tallies: list[Tally]
    entries: list[Entry]
    seen: list[Seen]


@transaction
def acquire(connection: sa.Connection, topic: str) -> Lease | None:
    """Returns None while another intake keeps renewing its lease. Otherwise fences every earlier one."""
    end_frozen_sessions(connection)
    connection.exec_driver_sql("SET LOCAL lock_timeout = '3s'")  # to come round again, once those are old enough
    fresh = {"commits": 0, "expires_at": sa.func.clock_timestamp() + timedelta(seconds=LEASE_S)}
    take = insert(own.lease).values(topic=topic, epoch=1, **fresh)
    take = take.on_conflict_do_update(
        index_elements=["topic"],
        set_={**fresh, "epoch": own.lease.c.epoch + 1},
        where=own.lease.c.expires_at <= sa.func.clock_timestamp(),
    )
    epoch = connection.scalar(take.returning(own.lease.c.epoch))
    return None if epoch is None else Lease(topic, epoch)


@transaction
def renew(connection: sa.Connection, lease: Lease) -> bool:
    """Returns False if another intake has taken over."""
    return extend(connection, lease, LEASE_S)


def extend(connection: sa.Connection, lease: Lease, seconds: float) -> bool:
    until = sa.func.clock_timestamp() + timedelta(seconds=seconds)
    return bool(connection.execute(own.lease.update().filter_by(**asdict(lease)).values(expires_at=until)).rowcount)


@transaction
def resume(connection: sa.Connection, lease: Lease, topic_id: str, spans: dict[int, range]) -> dict[int, Position]:
    """Returns where to read each partition, given what it holds now. Records what is lost. Raises `Fenced`."""
    _fence(connection, lease)
    connection.execute(own.lease.update().filter_by(**asdict(lease)).values(commits=0))
    found = {partition: Position(0) for partition in spans}
    for row in connection.execute(own.positions.select()).all():
        position = Position(row.next_offset, np.cumsum(np.frombuffer(zlib.decompress(row.waiting), "<i8")))
        if row.topic_id == topic_id and row.partition in spans and row.next_offset <= spans[row.partition].stop:
            found[row.partition] = position
        elif row.next_offset:
            consequence = "The topic was replaced or cut short. Records that intake had not passed on are lost."
            record_gap(
                connection, lease.topic, row.partition, range(position.first_offset, row.next_offset), consequence
            )
    for partition, span in spans.items():
        position = found[partition]
        if lost := range(position.first_offset, span.start):
            record_gap(connection, lease.topic, partition, lost, "Kafka deleted records before intake passed them on.")
        found[partition] = Position(
            max(position.next_offset, span.start), position.waiting[position.waiting >= span.start]
        )
    connection.execute(own.positions.delete())
    rows = [{"partition": number, "topic_id": topic_id, **_stored(position)} for number, position in found.items()]
    connection.execute(own.positions.insert(), rows)
    return found


@transaction
def commit(connection: sa.Connection, lease: Lease, work: Commit) -> None:
    """Returns once all of it is stored together. Raises `Fenced`, having written nothing."""
    if _fence(connection, lease) == work.number:
        return  # an earlier attempt went through, although its answer never came
    connection.execute(own.lease.update().filter_by(**asdict(lease)).values(commits=work.number))
    moves = [{"number": number, **_stored(position)} for number, position in work.positions.items()]
    connection.execute(own.positions.update().filter_by(partition=sa.bindparam("number")), moves)
    upsert = insert(own.streams)
    upsert = upsert.on_conflict_do_update(index_elements=["cluster_id"], set_=dict(upsert.excluded.items()))
    if work.tallies:
        connection.execute(upsert, [vars(tally) for tally in work.tallies])
    if work.entries:
        connection.execute(own.journal.insert(), [vars(entry) for entry in work.entries])
    for seen in work.seen:
        if seen.replaces:
            connection.execute(own.seen.delete().where(own.seen.c.block.in_(seen.replaces)))
        connection.execute(own.seen.insert(), {"block": seen.block, "digests": seen.digests.astype("<u8").tobytes()})


@transaction
def tallies(connection: sa.Connection) -> dict[int, Tally]:
    return {row.cluster_id: Tally(*row) for row in connection.execute(own.streams.select())}


@transaction
def digests(connection: sa.Connection) -> dict[int, np.ndarray]:
    blocks = defaultdict(list)
    for row in connection.execute(own.seen.select()):
        blocks[row.block].append(row.digests)
    return {number: np.frombuffer(b"".join(pieces), "<u8") for number, pieces in blocks.items()}


@transaction
def unstored(connection: sa.Connection) -> list[bytes]:
    """Returns the frames in the journal, oldest first."""
    return [*connection.scalars(sa.select(own.journal.c.frame).order_by(own.journal.c.id))]


@transaction
def prune(connection: sa.Connection) -> tuple[int, int]:
    """Deletes the entries that workers have stored on every partition. Returns how many entries and records remain."""
    progress, clusters, journal = tables.progress.c, tables.clusters.c, own.journal.c
    lowest = (sa.func.min(progress[name]).label(name) for name in ("through", "clock_us"))
    stored = sa.select(clusters.id, *lowest).join_from(tables.clusters, tables.progress).group_by(clusters.name)
    done = stored.having(sa.func.count() >= clusters.partitions).subquery().c
    connection.execute(
        own.journal.delete().where(
            journal.cluster_id == done.id, journal.through <= done.through, journal.clock_us <= done.clock_us
        )
    )
    entries, records = connection.execute(sa.select(sa.func.count(), sa.func.sum(journal.records))).one()
    return entries, records or 0


def _fence(connection: sa.Connection, lease: Lease) -> int:
    commits = connection.scalar(sa.select(own.lease.c.commits).filter_by(**asdict(lease)).with_for_update())
    if commits is None:
        raise Fenced("another intake has taken over")
    return commits


def _stored(position: Position) -> dict[str, object]:
    steps = np.diff(position.waiting, prepend=0).astype("<i8")  # nearly all 1, so they pack to almost nothing
    return {"next_offset": position.next_offset, "waiting": zlib.compress(steps.tobytes(), 1)}
