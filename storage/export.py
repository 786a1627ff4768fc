"""Streams a view, or a cluster's records, out of PostgreSQL as Arrow batches."""

from collections.abc import Iterator
from contextlib import contextmanager

import adbc_driver_manager
import pyarrow as pa
import sqlalchemy as sa
from psycopg import sql
from sqlalchemy.dialects import postgresql

from records.codes import CLOCK_KINDS
from records.errors import ForeshockError
from records.schema import FIELDS, RECORD
from storage.database import Database, first_line
from storage.tables import RECORD_TABLES, SCHEMA, SQL_TYPES, TIME, TIME_COLUMNS

BATCH_BYTES = 8 << 20

_NATIVE = (sa.Boolean, sa.Integer, sa.Float, sa.Date, sa.DateTime)


@contextmanager
def stream(database: Database, query: sql.Composable) -> Iterator[pa.RecordBatchReader]:
    """Runs a query read-only, and holds one batch of it at a time. Raises ForeshockError.

    The query must have no parameters: with them the driver gives up COPY, and buffers the whole answer.
    """
    try:
        with database.connect_for_arrow() as connection, connection.cursor() as cursor:
            # The server is done, and so idle, while a slow reader still has rows to take.
            for setting in ("SET TRANSACTION READ ONLY", "SET LOCAL idle_in_transaction_session_timeout = 0"):
                cursor.execute(setting)
            cursor.adbc_statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(BATCH_BYTES)})
            cursor.execute(query.as_string())
            reader = cursor.fetch_record_batch()
            yield pa.RecordBatchReader.from_batches(reader.schema, _batches(reader))
    except adbc_driver_manager.Error as error:
        raise _failure(error) from None


def view_query(database: Database, view: str, cluster: str | None, flat: bool) -> sql.Composable:
    """Selects a view with types that files can hold. With `flat`, arrays are text. Raises if there is no such view."""
    inspector = sa.inspect(database.engine)
    views = sorted(inspector.get_view_names())
    name = view if view in views else view.lower().replace("-", "_")
    if name not in views:
        raise ForeshockError(f"There is no view named {view!r}. Choose from: {', '.join(['features', *views])}.")
    columns = {column["name"]: column["type"] for column in inspector.get_columns(name)}
    selected = sql.SQL(", ").join(
        sql.SQL(_conversion(kind, flat) + " AS {0}").format(sql.Identifier(column)) for column, kind in columns.items()
    )
    query = sql.SQL("SELECT {} FROM {}").format(selected, sql.Identifier(name))
    return query if cluster is None else query + sql.SQL(" WHERE cluster = {}").format(cluster)


def stored_records(database: Database, cluster: str) -> Iterator[pa.Table]:
    """Yields a cluster's job events, task events and usage in the order of its stream, without `seq` and `family`."""
    stored = {name for kind in CLOCK_KINDS for name in FIELDS[kind]}
    fields = [field for field in RECORD if field.name in stored and not pa.types.is_list(field.type)]
    schema = pa.schema([RECORD.field("kind"), *fields])
    selects = (
        sql.SQL("SELECT seq, {}, {} FROM {} WHERE cluster = {}").format(
            int(kind),
            sql.SQL(", ").join(_stored(field, RECORD_TABLES[kind]) for field in fields),
            sql.Identifier(SCHEMA, RECORD_TABLES[kind].name),
            cluster,
        )
        for kind in CLOCK_KINDS
    )
    with stream(database, sql.SQL(" UNION ALL ").join(selects) + sql.SQL(" ORDER BY seq")) as batches:
        for batch in batches:
            yield pa.table(batch.columns[1:], schema.names).cast(schema)


def _stored(field: pa.Field, table: sa.Table) -> sql.Composable:
    name = TIME_COLUMNS.get(field.name, field.name)
    kind = TIME if field.name in TIME_COLUMNS else SQL_TYPES[field.type]
    return sql.Identifier(name) if name in table.c else sql.SQL(f"NULL::{kind.compile(postgresql.dialect())}")


def _conversion(kind: sa.types.TypeEngine, flat: bool) -> str:
    if isinstance(kind, _NATIVE) or (isinstance(kind, sa.ARRAY) and not flat):
        return "{0}"
    if isinstance(kind, sa.ARRAY):
        return "to_json({0})::text"
    if isinstance(kind, postgresql.INTERVAL):
        return "date_part('epoch', {0})"
    return "{0}::float8" if isinstance(kind, sa.Numeric) else "{0}::text"


def _batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    try:
        yield from reader
    except (OSError, pa.ArrowException) as error:  # how Arrow passes on an error that the server sends midway
        raise _failure(error) from None


def _failure(error: Exception) -> ForeshockError:
    return ForeshockError(f"The query failed: {first_line(error)}")
