"""The partitions of the large tables: one for each cluster and, within it, one for each UTC day.

A partition is made as a table of its own and then attached, which waits for no reader or writer.
"""

from datetime import date, timedelta

import sqlalchemy as sa
from psycopg import sql

from storage.database import execute, transaction
from storage.tables import BULK_TABLES, SCHEMA, clusters


def name_of(table: sa.Table, cluster_id: int, day: date | None = None) -> str:
    return f"{table.name}_{cluster_id:x}" + (f"_{day:%Y%m%d}" if day else "")


def add_cluster(connection: sa.Connection, cluster_id: int, name: str) -> None:
    """Adds the partitions that the cluster lacks. After an upgrade, those are the new tables'."""
    for table in BULK_TABLES:
        if _exists(connection, name_of(table, cluster_id)):
            continue
        by_day = sql.SQL("PARTITION BY RANGE (time)" if table.info["by_day"] else "")
        _attach(connection, table.name, name_of(table, cluster_id), sql.SQL("IN ({})").format(name), by_day)


def drop_cluster(connection: sa.Connection, cluster_id: int) -> None:
    _drop(connection, [name_of(table, cluster_id) for table in BULK_TABLES])


@transaction
def add_day(connection: sa.Connection, table: sa.Table, cluster_id: int, day: date) -> None:
    """Does nothing if the day is there, or the cluster is not."""
    if not connection.execute(clusters.select().filter_by(id=cluster_id).with_for_update(key_share=True)).first():
        return
    name = name_of(table, cluster_id, day)
    if not _exists(connection, name):
        end = sql.SQL("MAXVALUE") if day == date.max else sql.Literal(f"{day + timedelta(days=1)} 00:00Z")
        bounds = sql.SQL("FROM ({}) TO ({})").format(f"{day} 00:00Z", end)
        _attach(connection, name_of(table, cluster_id), name, bounds, sql.SQL(""))


@transaction
def drop_days(connection: sa.Connection, cluster_id: int, before: date) -> int:
    """Deletes the cluster's days before the given one, and returns how many partitions that was."""
    names = sa.inspect(connection).get_table_names(SCHEMA)
    old = [
        name
        for table in BULK_TABLES
        for name in names
        if name_of(table, cluster_id) + "_" < name < name_of(table, cluster_id, before)
    ]
    _drop(connection, old)
    return len(old)


@transaction
def analyze(connection: sa.Connection, cluster_id: int) -> None:
    """Gives the planner statistics now, rather than when autovacuum comes round."""
    connection.exec_driver_sql("SET LOCAL default_statistics_target = 10")
    for table in BULK_TABLES:
        execute(connection, sql.SQL("ANALYZE (SKIP_LOCKED) {}").format(_qualified(name_of(table, cluster_id))))


def _exists(connection: sa.Connection, name: str) -> bool:
    return bool(connection.scalar(sa.select(sa.func.to_regclass(f"{SCHEMA}.{name}"))))


def _drop(connection: sa.Connection, names: list[str]) -> None:
    """Dropping locks the parent table. Giving up soon, to try again, keeps a long query from stalling the workers."""
    connection.exec_driver_sql("SET LOCAL lock_timeout = '300ms'")
    for name in names:
        execute(connection, sql.SQL("DROP TABLE {}").format(_qualified(name)))


def _attach(connection: sa.Connection, parent: str, name: str, bounds: sql.Composable, options: sql.Composable) -> None:
    statements = sql.SQL("CREATE TABLE {0} (LIKE {1}) {2}; ALTER TABLE {1} ATTACH PARTITION {0} FOR VALUES {3}")
    execute(connection, statements.format(_qualified(name), _qualified(parent), options, bounds))


def _qualified(name: str) -> sql.Identifier:
    return sql.Identifier(SCHEMA, name)
