"""The database as it stood at one moment, read-only, for as many connections as want it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import adbc_driver_postgresql.dbapi
import pandas as pd
import psycopg
import sqlalchemy as sa
from psycopg import sql

from storage.database import Database
from storage.query import SHAPES

_FROZEN = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"


class Snapshot(Database):
    """Stands in for the database: every transaction, through any of its three drivers, sees the exported snapshot."""

    def __init__(self, database: Database, exported: str) -> None:
        vars(self).update(vars(database))
        self._opening = (_FROZEN, sql.SQL("SET TRANSACTION SNAPSHOT {}").format(exported).as_string())
        self.engine = database.engine.execution_options()  # shares the pool, but not the listener
        sa.event.listen(self.engine, "begin", lambda connection: [*map(connection.exec_driver_sql, self._opening)])

    def connect(self) -> psycopg.Connection:
        connection = super().connect()
        for statement in self._opening:
            connection.execute(statement)
        return connection

    def connect_for_arrow(self) -> adbc_driver_postgresql.dbapi.Connection:
        connection = super().connect_for_arrow()
        with connection.cursor() as cursor:
            for statement in self._opening:
                cursor.execute(statement)
        return connection

    def rows(self, query: str) -> pd.DataFrame:
        """Runs the query exactly as it is written. A null number is NaN."""
        with self.engine.connect() as connection:
            result = connection.exec_driver_sql(query, execution_options={"no_parameters": True})
            shapes = {name: SHAPES.get(cast(int, oid)) for name, oid, *_ in result.cursor.description}
            rows = pd.DataFrame(result.all(), columns=[*shapes])
        return rows.assign(**{name: pd.to_numeric(rows[name]) for name in shapes if shapes[name] == "number"})


@contextmanager
def snapshot(database: Database) -> Iterator[Snapshot]:
    """Holds no lock between queries, so workers carry on. A query that fails inside raises ForeshockError."""
    with database.explaining(), database.connect() as holder:
        holder.execute(_FROZEN)
        holder.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        ((exported,),) = holder.execute("SELECT pg_export_snapshot()")
        yield Snapshot(database, exported)
