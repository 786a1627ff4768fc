"""The ledger of what has been replayed into each cluster."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from records.errors import ForeshockError
from storage.clusters import Cluster
from storage.database import transaction
from storage.tables import jobs, rejects, replays


@dataclass(frozen=True)
class Entry:
    """One replay. Its records have the numbers from `first_seq` on, in an order that `plan` fixes."""

    first_seq: int
    records: int
    reached_us: dict[str, int]
    """The last time of each kind of record that moves the clock."""
    plan: dict[str, Any]
    published: bool = False

    @property
    def end_seq(self) -> int:
        return self.first_seq + self.records


@dataclass(frozen=True)
class Footprint:
    """What a replay has left so far that shows how it numbered its records."""

    first_job: tuple[str, int] | None
    """The first job that it brought, and the number of that job's first record. It is stored before it is sent."""
    rejects: int
    """Counted for a cluster's first replay only: rejects do not say which replay they came with."""


@transaction
def entries(connection: sa.Connection, cluster: Cluster) -> list[Entry]:
    rows = connection.execute(replays.select().filter_by(cluster=cluster.name).order_by("first_seq"))
    return [Entry(*row[1:]) for row in rows]


@transaction
def footprint(connection: sa.Connection, cluster: Cluster, entry: Entry) -> Footprint:
    brought = jobs.select().filter_by(cluster=cluster.name).where(jobs.c.seq >= entry.first_seq)
    first = connection.execute(brought.order_by("seq").limit(1)).first()
    counting = sa.select(sa.func.count()).select_from(rejects).filter_by(cluster=cluster.name)
    rejected = 0 if entry.first_seq else connection.execute(counting).scalar_one()
    return Footprint((first.job, first.seq) if first else None, rejected)


@transaction
def begin(connection: sa.Connection, cluster: Cluster, entry: Entry) -> None:
    """Does nothing if the same replay has begun before. Raises if another one has taken its place."""
    connection.execute(insert(replays).values(cluster=cluster.name, **vars(entry)).on_conflict_do_nothing())
    stored = connection.execute(replays.select().filter_by(cluster=cluster.name, first_seq=entry.first_seq)).one()
    if stored.plan != entry.plan:
        raise ForeshockError(f"Other files are being replayed into {cluster.name!r} right now. Wait for that to end.")
    if stored.records != entry.records:
        raise ForeshockError(
            f"These files gave {stored.records:,} records when their replay into {cluster.name!r} began, and now give "
            f"{entry.records:,}. Start again with `foreshock db drop`, or choose another name with --cluster."
        )


@transaction
def mark_published(connection: sa.Connection, cluster: Cluster, entry: Entry) -> None:
    connection.execute(
        replays.update().filter_by(cluster=cluster.name, first_seq=entry.first_seq).values(published=True)
    )
