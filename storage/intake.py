"""What intake writes ahead: what it has read and seen, and the frames it has decided on. Its lease fences all that."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field, fields
from itertools import count

import numpy as np
import sqlalchemy as sa
from isal import isal_zlib

from storage import intake_tables as own
from storage import tables
from storage.database import autocommitted, transaction
from storage.leases import Lease
from storage.ownership import Fenced, record_gap

# One statement, because every alert waits for it. `%(...)b` sends a list in binary, which psycopg copies unescaped.
_COMMIT = f"""
    WITH fence AS (
        UPDATE {own.lease} SET commits = %(number)s
        WHERE topic = %(topic)s AND epoch = %(epoch)s AND commits < %(number)s RETURNING 1
    ), moved AS (
        UPDATE {own.positions} AS stored SET next_offset = new.next_offset, waiting = new.waiting
        FROM fence, unnest(%(partitions)s::int[], %(next_offsets)s::bigint[], %(waiting)b::bytea[])
            AS new (partition, next_offset, waiting)
        WHERE stored.partition = new.partition
    ), tallied AS (
        INSERT INTO {own.streams}
        SELECT new.* FROM fence, json_populate_recordset(NULL::{own.streams}, %(tallies)s::json) AS new
        ON CONFLICT (cluster_id) DO UPDATE SET ({", ".join(own.streams.c.keys())}) = ROW(excluded.*)
    ), journalled AS (
        INSERT INTO {own.journal} (cluster_id, records, through, clock_us, frame)
        SELECT cluster_id, records, through, clock_us, frame FROM fence, unnest(
            %(cluster_id)s::bigint[], %(records)s::int[], %(through)s::bigint[], %(clock_us)s::bigint[],
            %(frame)b::bytea[]
        ) WITH ORDINALITY AS new (cluster_id, records, through, clock_us, frame, place)
        ORDER BY place
    ), forgotten AS (
        DELETE FROM {own.seen} USING fence WHERE block = ANY (%(replaced)s::bigint[])
    ), remembered AS (
        INSERT INTO {own.seen} (block, digests)
        SELECT new.* FROM fence, unnest(%(blocks)s::bigint[], %(digests)b::bytea[]) AS new
    )
    SELECT count(*) FROM fence"""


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
    """Digests to add to a block. What earlier commits stored of the blocks that they replace is deleted."""

    block: int
    digests: np.ndarray
    replaces: tuple[int, ...] = ()


@dataclass(frozen=True)
class Commit:
    """`number` rises for as long as the process lives, so an attempt that reaches the server late changes nothing."""

    positions: dict[int, Position]
    tallies: list[Tally]
    entries: list[Entry]
    seen: list[Seen]
    number: int = field(default_factory=count(1).__next__)


@transaction
def resume(connection: sa.Connection, lease: Lease, topic_id: str, spans: dict[int, range]) -> dict[int, Position]:
    """Returns where to read each partition, given what it holds now. Records what is lost. Raises `Fenced`."""
    _fence(connection, lease)
    found = {partition: Position(0) for partition in spans}
    for row in connection.execute(own.positions.select()).all():
        position = Position(row.next_offset, np.cumsum(np.frombuffer(isal_zlib.decompress(row.waiting), "<i8")))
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
    rows = [
        {"partition": number, "topic_id": topic_id, "next_offset": position.next_offset, "waiting": _packed(position)}
        for number, position in found.items()
    ]
    connection.execute(own.positions.insert(), rows)
    return found


@autocommitted
def commit(connection: sa.Connection, lease: Lease, work: Commit) -> None:
    """Returns once all of it is stored together. Raises `Fenced`, having written nothing."""
    lists = {
        "partitions": [*work.positions],
        "next_offsets": [position.next_offset for position in work.positions.values()],
        "waiting": [*map(_packed, work.positions.values())],
        **{each.name: [getattr(entry, each.name) for entry in work.entries] for each in fields(Entry)},
        "replaced": [block for seen in work.seen for block in seen.replaces],
        "blocks": [seen.block for seen in work.seen],
        "digests": [seen.digests.astype("<u8").tobytes() for seen in work.seen],
    }
    values = {**vars(lease), "number": work.number, "tallies": json.dumps([*map(vars, work.tallies)])}
    values |= {name: items or None for name, items in lists.items()}  # an empty list has no type to be sent as
    if not connection.exec_driver_sql(_COMMIT, values).scalar():
        _fence(connection, lease)  # if it holds, an earlier attempt went through, although its answer never came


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


def _fence(connection: sa.Connection, lease: Lease) -> None:
    if not connection.execute(own.lease.select().filter_by(**asdict(lease)).with_for_update()).first():
        raise Fenced("another intake has taken over")


def _packed(position: Position) -> bytes:
    steps = np.diff(position.waiting, prepend=0).astype("<i8")  # nearly all 1, so they pack to almost nothing
    return isal_zlib.compress(steps.tobytes(), 1)
