"""Which worker owns a partition of frames, how far it has stored them, and where its checkpoint is."""

import logging
from dataclasses import asdict, dataclass

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from records.errors import ForeshockError
from storage import tables
from storage.database import end_frozen_sessions, transaction

log = logging.getLogger(__name__)


class Fenced(Exception):
    """Another worker has claimed the partition. Nothing was written."""


@dataclass(frozen=True)
class Pointer:
    """A checkpoint: the state before the frame at `offset`, as `chunks` entries of the Faust table.

    The entries lie between `first` and `last` in the changelog. With no chunks, the state is empty, and `through`
    tells which records of each cluster (by id) were already stored when it was lost.
    """

    offset: int
    name: str = ""
    chunks: int = 0
    first: int = 0
    last: int = -1
    through: dict[str, int] | None = None


@dataclass(frozen=True)
class Claim:
    topic: str
    partition: int
    epoch: int
    next_offset: int
    checkpoint: Pointer

    @property
    def fence(self) -> dict[str, object]:
        return {"topic": self.topic, "partition": self.partition, "epoch": self.epoch}


@transaction
def register(connection: sa.Connection, topic: str, topic_id: str, spans: dict[int, range]) -> None:
    """Records the topic's partitions, given the offsets that each holds now.

    If Kafka has lost a partition since it was last seen, reading starts afresh and the gap is recorded.
    """
    partitions = tables.partitions
    if other := connection.scalar(sa.select(partitions.c.topic).where(partitions.c.topic != topic).limit(1)):
        raise ForeshockError(
            f"This database is fed from {other}, not {topic}. Set the prefix back, or use another database."
        )
    # Even an insert that does nothing would wait for a frozen worker that has updated the row.
    for partition in sorted(spans.keys() - set(connection.scalars(sa.select(partitions.c.partition)))):
        span = spans[partition]
        fresh = {"topic_id": topic_id, "next_offset": span.start, "checkpoint": asdict(Pointer(span.start))}
        connection.execute(
            insert(partitions).values(topic=topic, partition=partition, epoch=0, **fresh).on_conflict_do_nothing()
        )
    for row in connection.execute(partitions.select().where(partitions.c.topic_id != topic_id).with_for_update()).all():
        this = (partitions.c.topic == topic) & (partitions.c.partition == row.partition)
        start = spans.get(row.partition, range(0)).start
        pointer = asdict(_empty_state(connection, row.partition, start))
        connection.execute(
            partitions.update()
            .where(this)
            .values(topic_id=topic_id, epoch=row.epoch + 1, next_offset=start, checkpoint=pointer)
        )
        if row.next_offset:
            consequence = (
                "The topic was replaced. Frames not yet stored, and what was known of running tasks, are lost."
            )
            record_gap(connection, topic, row.partition, range(row.next_offset, row.next_offset), consequence)


@transaction
def claim(connection: sa.Connection, topic: str, partition: int) -> Claim:
    """Raises the partition's epoch, which fences every earlier owner. Waits for a transaction that one has open."""
    end_frozen_sessions(connection)
    connection.exec_driver_sql("SET LOCAL lock_timeout = '2s'")  # then it all begins again
    update = tables.partitions.update().filter_by(topic=topic, partition=partition)
    row = connection.execute(update.values(epoch=tables.partitions.c.epoch + 1).returning(tables.partitions)).first()
    if row is None:
        raise Fenced(f"partition {partition} of {topic} is new")
    return Claim(topic, partition, row.epoch, row.next_offset, Pointer(**row.checkpoint))


@transaction
def holds(connection: sa.Connection, claim: Claim) -> bool:
    return connection.execute(tables.partitions.select().filter_by(**claim.fence)).first() is not None


@transaction
def point_to(connection: sa.Connection, claim: Claim, checkpoint: Pointer) -> None:
    """Makes this the checkpoint that recovery starts from. Raises `Fenced`."""
    _update(connection, claim, checkpoint=asdict(checkpoint))


@transaction
def skip(connection: sa.Connection, claim: Claim, deleted: range) -> None:
    """Moves past frames that Kafka no longer has, and records the gap. Raises `Fenced`."""
    _update(connection, claim, next_offset=sa.func.greatest(tables.partitions.c.next_offset, deleted.stop))
    consequence = "Kafka deleted these frames. Those not yet stored are lost, and later results do not know of them."
    record_gap(connection, claim.topic, claim.partition, deleted, consequence)


@transaction
def abandon_checkpoint(connection: sa.Connection, claim: Claim, state_topic: str) -> Pointer:
    """Gives up a checkpoint that Kafka no longer has, for an empty state, and records the gap. Raises `Fenced`."""
    pointer = _empty_state(connection, claim.partition, claim.next_offset)
    _update(connection, claim, checkpoint=asdict(pointer))
    consequence = "Kafka deleted the checkpoint. Stored rows are whole, but what was known of running tasks is lost."
    record_gap(
        connection, state_topic, claim.partition, range(claim.checkpoint.first, claim.checkpoint.last + 1), consequence
    )
    return pointer


@transaction
def disown_topic(connection: sa.Connection, claim: Claim) -> None:
    """Makes the next `register` treat the partition as replaced. Raises `Fenced`."""
    _update(connection, claim, topic_id="")


def record_gap(connection: sa.Connection, topic: str, partition: int, offsets: range, consequence: str) -> None:
    """Says loudly that input is lost, and keeps that in the `gaps` view."""
    log.error(
        "DATA LOST in %s, partition %d, offsets %d to %d. %s",
        topic,
        partition,
        offsets.start,
        offsets.stop,
        consequence,
    )
    gap = {"topic": topic, "partition": partition, "from_offset": offsets.start, "until_offset": offsets.stop}
    connection.execute(insert(tables.gaps).values(**gap, consequence=consequence).on_conflict_do_nothing())


def _update(connection: sa.Connection, claim: Claim, **values: object) -> None:
    if not connection.execute(tables.partitions.update().filter_by(**claim.fence).values(**values)).rowcount:
        raise Fenced(f"another worker has claimed partition {claim.partition}")


def _empty_state(connection: sa.Connection, partition: int, offset: int) -> Pointer:
    marks = sa.select(tables.clusters.c.id, tables.progress.c.through).join(tables.progress)
    rows = connection.execute(marks.where(tables.progress.c.partition == partition))
    return Pointer(offset, through={str(row.id): row.through for row in rows})
