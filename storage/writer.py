"""The one transaction that stores a run of frames: its offset, rows, totals, alerts and outgoing messages."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from pgpq import ArrowToPostgresBinaryEncoder
from psycopg import Connection, Cursor, RawCursor

from records.messages import AlertEvent
from storage import partitioning, tables
from storage.database import Database
from storage.ownership import Claim, Fenced
from storage.rows import Batch, shaped
from storage.tables import SCHEMA
from storage.totals import QUICK_COMPRESSION, Merger

COPY_ROWS = 1024
"""Encoded at a time: few enough to stay in the processor's cache, and the server works on them meanwhile."""


class Writer:
    """Writes for one claimed partition, on a connection of its own. Use it from one thread at a time."""

    def __init__(self, database: Database, claim: Claim) -> None:
        self._database = database
        self._claim = claim
        self._connection: Connection | None = None
        self._known_days: set[tuple[sa.Table, int, date]] = set()
        self._mergers: dict[int, Merger] = defaultdict(Merger)

    def commit(self, offsets: range, batch: Batch) -> None:
        """Returns once the batch and the offset after it are committed together. Waits while the server is down.

        Raises `Fenced`, having written nothing, if another worker has claimed the partition.
        """
        self._database.patiently(lambda: self._attempt(offsets, batch))

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _attempt(self, offsets: range, batch: Batch) -> None:
        try:
            self._add_days(batch)
            self._connection = self._connection or self._connect()
            with RawCursor(self._connection) as cursor:
                if self._advance(cursor, offsets) and _hold_cluster(cursor, batch):
                    self._write(cursor, batch)
            self._connection.commit()
        except BaseException as error:
            self.close()
            if getattr(error, "sqlstate", None) != "23514" or not self._known_days:
                raise
            self._known_days.clear()  # a late record is for a day that retention has dropped
            self._attempt(offsets, batch)

    def _connect(self) -> Connection:
        connection = self._database.connect()
        connection.execute(QUICK_COMPRESSION)
        return connection

    def _advance(self, cursor: Cursor, offsets: range) -> bool:
        """The fence. Returns False if an earlier attempt committed, although its answer never came."""
        claim = self._claim
        fence = (claim.topic, claim.partition, claim.epoch)
        owned = "topic = $1 AND partition = $2 AND epoch = $3"
        advance = f"UPDATE {SCHEMA}.partitions SET next_offset = $5 WHERE {owned} AND next_offset = $4"
        if cursor.execute(advance, (*fence, offsets.start, offsets.stop)).rowcount:
            return True
        stored = cursor.execute(f"SELECT next_offset FROM {SCHEMA}.partitions WHERE {owned}", fence).fetchone()
        if stored != (offsets.stop,):
            raise Fenced(f"another worker has claimed partition {claim.partition}")
        return False

    def _write(self, cursor: Cursor, batch: Batch) -> None:
        partition = self._claim.partition
        for table, rows in batch.rows.items():
            _copy(cursor, table, rows)
        if batch.outgoing:
            outgoing = pa.Table.from_pylist([asdict(message) for message in batch.outgoing])
            _copy(cursor, tables.outbox, shaped(tables.outbox, outgoing, partition=partition))
        if batch.cluster is None:
            return
        here: dict[str, Any] = {"cluster": batch.cluster.name, "partition": partition}
        if batch.totals:
            merger = self._mergers[batch.cluster.id]
            _copy(cursor, tables.totals, merger.rows_to_store(cursor, batch.cluster.name, partition, batch.totals))
        if batch.riskiest is not None:
            cursor.execute(f"DELETE FROM {SCHEMA}.riskiest WHERE cluster = $1 AND partition = $2", [*here.values()])
            if batch.riskiest.num_rows:
                _copy(cursor, tables.riskiest, shaped(tables.riskiest, batch.riskiest, **here))
        _upsert(cursor, tables.alerts, list({event.data.id: _alert_row(event) for event in batch.alerts}.values()))
        if batch.progress:
            _upsert(cursor, tables.progress, [here | batch.progress])

    def _add_days(self, batch: Batch) -> None:
        for table, rows in batch.rows.items():
            if batch.cluster and table.info.get("by_day"):
                for day in pc.unique(rows["time"].cast(pa.timestamp("us")).cast(pa.date32())).to_pylist():
                    if (key := (table, batch.cluster.id, day)) not in self._known_days:
                        partitioning.add_day(self._database, *key)
                        self._known_days.add(key)


def _hold_cluster(cursor: Cursor, batch: Batch) -> bool:
    """Keeps the cluster from being dropped during the transaction. Returns False if it is gone."""
    if batch.cluster is None:
        return True
    cursor.execute(f"SELECT id FROM {SCHEMA}.clusters WHERE id = $1 FOR KEY SHARE", (batch.cluster.id,))
    return bool(cursor.fetchall())


def _copy(cursor: Cursor, table: sa.Table, rows: pa.Table) -> None:
    """`rows` must have the very types of the table's columns: the binary format has no casts."""
    encoder, names = ArrowToPostgresBinaryEncoder(rows.schema), ", ".join(f'"{name}"' for name in rows.column_names)
    with cursor.copy(f"COPY {SCHEMA}.{table.name} ({names}) FROM STDIN (FORMAT BINARY)") as copy:
        copy.write(encoder.write_header())
        for piece in rows.to_batches(COPY_ROWS):
            copy.write(encoder.write_batch(piece))
        copy.write(encoder.finish())


def _upsert(cursor: Cursor, table: sa.Table, rows: Sequence[dict[str, Any]]) -> None:
    """Inserts a few rows in one round trip. Where the key is taken, the other values replace the old."""
    if not rows:
        return
    unique = next((c for c in table.constraints if isinstance(c, sa.UniqueConstraint)), table.primary_key)
    key = ", ".join(f'"{column.name}"' for column in unique.columns)
    values = [f'"{name}"' for name in table.c.keys() if name not in unique.columns]  # noqa: SIM118
    changes = ", ".join(f"{name} = excluded.{name}" for name in values)
    cursor.execute(
        f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, $1::json) "
        f"ON CONFLICT ({key}) DO UPDATE SET {changes}",
        [json.dumps(rows, default=str)],
    )


def _alert_row(event: AlertEvent) -> dict[str, Any]:
    envelope = {"subject": event.subject, "severity": event.severity, "changed_at": event.time}
    return event.data.model_dump(mode="json") | envelope
