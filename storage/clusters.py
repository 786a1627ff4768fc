"""Clusters: creating, finding and dropping them, and how far their stream has been stored."""

import secrets
from dataclasses import dataclass

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, insert

from records.errors import ForeshockError
from storage import partitioning, tables
from storage.database import Database, transaction

LIVE = "live"
MAX_NAME_LENGTH = 100


@dataclass(frozen=True)
class Cluster:
    """`id` is never used twice, so frames left over from a dropped cluster cannot reach its namesake."""

    name: str
    id: int
    source: str
    timezone: str
    partitions: int
    first_us: int | None
    pinned_model_id: int | None


@dataclass(frozen=True)
class Progress:
    """Every record with a `seq` below `through` is stored."""

    through: int
    clock_us: int


@transaction
def ensure(connection: sa.Connection, name: str, source: str, timezone: str, partitions: int) -> Cluster:
    """Returns the cluster of that name, which is created with these values if there is none."""
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise ForeshockError(f"A cluster's name is 1 to {MAX_NAME_LENGTH} printable characters, not {name[:200]!r}.")
    values = {"name": name, "id": secrets.randbits(47), "source": source, "timezone": timezone}
    new = insert(tables.clusters).values(**values, partitions=partitions).on_conflict_do_nothing()
    if created := connection.execute(new.returning(tables.clusters.c.id)).first():
        partitioning.add_cluster(connection, created.id, name)
    return Cluster(*connection.execute(tables.clusters.select().filter_by(name=name)).one())


@transaction
def every(connection: sa.Connection) -> list[Cluster]:
    return [Cluster(*row) for row in connection.execute(tables.clusters.select().order_by("name"))]


@transaction
def named(connection: sa.Connection, name: str) -> Cluster:
    """Raises, listing those that there are, if there is no such cluster."""
    if row := connection.execute(tables.clusters.select().filter_by(name=name)).first():
        return Cluster(*row)
    names = ", ".join(connection.scalars(sa.select(tables.clusters.c.name).order_by("name"))) or "none"
    raise ForeshockError(f"There is no cluster named {name!r}. The database holds: {names}.")


@transaction
def begin_at(connection: sa.Connection, cluster: Cluster, first_us: int | None) -> int | None:
    """Returns the event time at which the cluster's stream began, which is `first_us` unless one is known."""
    known = sa.func.coalesce(tables.clusters.c.first_us, first_us)
    update = tables.clusters.update().filter_by(id=cluster.id).values(first_us=known)
    return connection.execute(update.returning(tables.clusters.c.first_us)).scalar_one()


@transaction
def progress(connection: sa.Connection, cluster: Cluster) -> Progress:
    """Raises if the cluster has been dropped."""
    if not connection.execute(tables.clusters.select().filter_by(id=cluster.id)).first():
        raise ForeshockError(f"The cluster {cluster.name!r} was dropped while it was in use.")
    rows = connection.execute(tables.progress.select().filter_by(cluster=cluster.name)).all()
    if len(rows) < cluster.partitions:
        return Progress(0, 0)
    return Progress(min(row.through for row in rows), min(row.clock_us for row in rows))


@transaction
def clocks(connection: sa.Connection) -> dict[Cluster, int]:
    """Returns the event time that each cluster has reached, in Unix microseconds."""
    query = sa.select(tables.clusters, sa.func.min(tables.progress.c.clock_us)).join(tables.progress)
    return {Cluster(*row[:-1]): row[-1] for row in connection.execute(query.group_by(tables.clusters.c.name))}


@transaction
def pin_jobs(connection: sa.Connection, cluster: Cluster, sighted: pa.Table) -> dict[str, int]:
    """Stores the family of each job that has none yet, and returns the stored family of all of them."""
    jobs = tables.jobs
    arrays = {n: sa.literal(sighted[n].to_pylist(), ARRAY(type(jobs.c[n].type))) for n in sighted.column_names}
    rows = sa.select(sa.literal(cluster.name), *(sa.func.unnest(array) for array in arrays.values()))
    connection.execute(insert(jobs).from_select(["cluster", *arrays], rows).on_conflict_do_nothing())
    stored = sa.select(jobs.c.job, jobs.c.family).where(
        jobs.c.cluster == cluster.name, jobs.c.job == sa.any_(arrays["job"])
    )
    return {row.job: row.family for row in connection.execute(stored)}


@transaction
def drop(connection: sa.Connection, cluster: Cluster) -> None:
    """Deletes all that is stored of the cluster. Workers skip its remaining frames, and forget its state."""
    if connection.execute(tables.clusters.delete().filter_by(id=cluster.id)).rowcount:
        connection.execute(tables.rejects.delete().filter_by(cluster=cluster.name))
        partitioning.drop_cluster(connection, cluster.id)


def drop_if_unused(database: Database, cluster: Cluster) -> None:
    """Frees the name of a replayed cluster that never got a record, as when its first file could not be read."""
    if _is_unused(database, cluster):
        drop(database, cluster)


@transaction
def _is_unused(connection: sa.Connection, cluster: Cluster) -> bool:
    return connection.execute(tables.replays.select().filter_by(cluster=cluster.name)).first() is None
