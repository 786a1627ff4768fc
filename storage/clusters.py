"""Clusters: creating, finding and dropping them, and how far their stream has been stored."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.exc import IntegrityError

from records.errors import ForeshockError
from storage import partitioning, tables
from storage.database import Database, autocommitted, transaction

LIVE = "live"
MAX_NAME_LENGTH = 100

# The lists travel as JSON, because psycopg writes an array with Python for each element.
_PIN = f"""
    INSERT INTO {tables.jobs} (cluster, job, owner, seq, family)
    SELECT %(cluster)s, job, owner, seq::bigint, family::bigint FROM ROWS FROM (
        json_array_elements_text(%(job)s::json), json_array_elements_text(%(owner)s::json),
        json_array_elements_text(%(seq)s::json), json_array_elements_text(%(family)s::json)
    ) AS sighted (job, owner, seq, family)
    ON CONFLICT DO NOTHING"""
_PINNED = f"""
    SELECT json_object_agg(job, family) FROM {tables.jobs}
    WHERE cluster = %(cluster)s AND job = ANY (ARRAY(SELECT json_array_elements_text(%(job)s::json)))"""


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
    raise _unknown(name, connection.scalars(sa.select(tables.clusters.c.name).order_by("name")).all())


@transaction
def names(connection: sa.Connection) -> Sequence[str]:
    """Reads the view, which an analyst may do too."""
    return connection.scalars(sa.text("SELECT cluster FROM clusters ORDER BY cluster")).all()


def choose(stored: Sequence[str], name: str | None, how: str = "with --cluster") -> str:
    """Returns the name if it is stored or, without one, the only one that is. `how` tells the user how to give one."""
    if name is not None:
        if name not in stored:
            raise _unknown(name, stored)
        return name
    if not stored:
        raise ForeshockError("Nothing is stored yet. Replay a trace with `foreshock run`.")
    if len(stored) > 1:
        raise ForeshockError(f"Choose a cluster {how}: {', '.join(stored)}.")
    return stored[0]


def _unknown(name: str, stored: Sequence[str]) -> ForeshockError:
    return ForeshockError(f"There is no cluster named {name!r}. The database holds: {', '.join(stored) or 'none'}.")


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
        raise _dropped(cluster)
    rows = connection.execute(tables.progress.select().filter_by(cluster=cluster.name)).all()
    if len(rows) < cluster.partitions:
        return Progress(0, 0)
    return Progress(min(row.through for row in rows), min(row.clock_us for row in rows))


def _dropped(cluster: Cluster) -> ForeshockError:
    return ForeshockError(f"The cluster {cluster.name!r} was dropped while it was in use.")


@transaction
def clocks(connection: sa.Connection) -> dict[Cluster, int]:
    """Returns the event time that each cluster has reached, in Unix microseconds."""
    query = sa.select(tables.clusters, sa.func.min(tables.progress.c.clock_us)).join(tables.progress)
    return {Cluster(*row[:-1]): row[-1] for row in connection.execute(query.group_by(tables.clusters.c.name))}


@autocommitted
def pin_jobs(connection: sa.Connection, cluster: Cluster, sighted: pa.Table) -> dict[str, int]:
    """Stores the family of each job that has none yet, and returns the stored family of all of them.

    Raises if the cluster has been dropped, which may also happen between the two statements.
    """
    lists = sighted.to_pydict()
    values = {"cluster": cluster.name} | {name: msgspec.json.encode(each).decode() for name, each in lists.items()}
    try:
        if connection.exec_driver_sql(_PIN, values, {"preserve_rowcount": True}).rowcount == len(sighted):
            return dict(zip(lists["job"], lists["family"], strict=True))
    except IntegrityError:
        raise _dropped(cluster) from None
    if len(families := connection.exec_driver_sql(_PINNED, values).scalar_one() or {}) < len(sighted):
        raise _dropped(cluster)
    return families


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
