"""Sorts records of one kind on disk: by time, then each task's own order, then position in the source."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice

import duckdb
import numpy as np
import pyarrow as pa

from records.codes import ENDS, EventType, Kind
from records.schema import RECORD, column
from replay.duck import connect
from replay.spool import Spool
from replay.task_order import PHASES, Event, steps

_BATCH_ROWS = 65_536
_IDENTITY = ("time_us", "start_us", "type", "job", "task", "machine")
_TYPES_IN_ORDER = (*PHASES, EventType.REMOVE, EventType.ADD, EventType.UPDATE)
_PHASE = f"list_position({[int(event) for event in _TYPES_IN_ORDER]}::TINYINT[], type)"
_IS_END = f"type IN {tuple(int(event) for event in ENDS)}"

_EVENTS = """
CREATE TABLE events AS
SELECT hash(job, task) AS task, time_us, type, if(machine IS NULL, NULL, hash(machine)) AS machine, ordinal
FROM records
"""
_TIES = f"""
CREATE TABLE ties AS
SELECT task, time_us, true AS tied FROM events SEMI JOIN (FROM events WHERE {_IS_END}) USING (task, time_us)
GROUP BY ALL HAVING count(*) > 1
"""
_TIED_AND_PREVIOUS = f"""
CREATE TABLE tied AS
SELECT task, time_us, type, machine, ordinal, tied
FROM events SEMI JOIN ties USING (task) LEFT JOIN ties USING (task, time_us)
QUALIFY tied OR lead(tied) OVER (PARTITION BY task ORDER BY time_us, {_PHASE}, ordinal)
"""


def sort(spool: Spool, kind: Kind, drop_repeats: bool) -> Spool:
    """Returns a sorted spool, and deletes the one given. With `drop_repeats`, a repeated record is kept once."""
    names = spool.schema.names
    result = Spool(spool.path.with_suffix(".sorted"), spool.schema)
    with closing(result), connect(spool.path.with_suffix(".spill")) as duck:
        kept = joined = ""
        order = [_PHASE] if "type" in names else []
        if drop_repeats:
            identity = [name for name in _IDENTITY if name in names]
            _scan(duck, spool, identity)
            duck.execute(
                f"CREATE TABLE firsts AS SELECT min(ordinal) ordinal FROM records GROUP BY {','.join(identity)}"
            )
            kept = " SEMI JOIN firsts USING (ordinal)"
        if kind == Kind.TASK:
            _scan(duck, spool, ["time_us", "type", "job", "task", "machine"])
            duck.execute(_EVENTS + kept)
            _order_ties(duck)
            joined, order = " LEFT JOIN steps USING (ordinal)", [f"coalesce(step, {_PHASE})"]
        _scan(duck, spool, names)
        columns, keys = ", ".join(f'"{name}"' for name in names), ", ".join(["time_us", *order, "ordinal"])
        query = duck.sql(f"SELECT {columns} FROM records{joined}{kept} ORDER BY {keys}")
        for batch in query.to_arrow_reader(_BATCH_ROWS):
            result.write(pa.table(batch).cast(spool.schema))
    spool.path.unlink()
    return result


def _order_ties(duck: duckdb.DuckDBPyConnection) -> None:
    """From `events`, makes the table `steps`: the places of the events that share an instant with their task's end."""
    duck.execute(f"{_TIES}; {_TIED_AND_PREVIOUS}; DROP TABLE events; DROP TABLE ties")
    duck.execute("CREATE TABLE steps (ordinal BIGINT, step INTEGER)")
    query = duck.sql(f"SELECT {', '.join(Event._fields)} FROM tied ORDER BY task, time_us, {_PHASE}, ordinal")
    batches = query.to_arrow_reader(_BATCH_ROWS)
    placed = steps(event for batch in batches for event in map(Event, *batch.to_pydict().values()))
    with duck.cursor() as writer:
        while some := list(islice(placed, _BATCH_ROWS)):
            writer.register("some_steps", pa.table(list(np.array(some).T), ["ordinal", "step"]))
            writer.execute("INSERT INTO steps FROM some_steps")
    # An event that came along only as the one before a tie keeps its phase, which is right among its instant's others.
    duck.execute("DELETE FROM steps WHERE ordinal IN (SELECT ordinal FROM tied WHERE tied IS NULL); DROP TABLE tied")


def _scan(duck: duckdb.DuckDBPyConnection, spool: Spool, names: list[str]) -> None:
    """Lets the next query read the spool once, as `records`, with each record's number as `ordinal`."""
    schema = pa.schema([*(RECORD.field(name) for name in names), ("ordinal", pa.int64())])

    def numbered() -> Iterator[pa.RecordBatch]:
        first = 0
        for table in spool.tables(names):
            ordinals = pa.arange(first, first + len(table))
            first += len(table)
            yield pa.record_batch([*(column(table, name) for name in names), ordinals], schema)

    duck.register("records", pa.RecordBatchReader.from_batches(schema, numbered()))
