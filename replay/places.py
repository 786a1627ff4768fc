"""A record's place within its instant. Mostly its type says; the exceptions take a search of the whole trace."""

import math
from collections.abc import Iterator

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from records.codes import ENDS, EventType
from records.schema import RECORD, column
from replay.spool import Spool
from replay.task_order import PHASES, Event, steps

REPEAT = -1
"""The place of a record that repeats an earlier one."""

_TIES_AT_A_TIME = 100_000
_IDENTITY = ["time_us", "start_us", "type", "job", "task", "machine"]
TYPES_IN_ORDER = (*PHASES, EventType.REMOVE, EventType.ADD, EventType.UPDATE)
_PHASE = f"list_position({[int(event) for event in TYPES_IN_ORDER]}::TINYINT[], type)"

_REPEATS = f"""
INSERT INTO places SELECT ordinal, {REPEAT} FROM records
QUALIFY row_number() OVER (PARTITION BY {", ".join(_IDENTITY)} ORDER BY ordinal) > 1
"""
_EVENTS = """
CREATE TABLE events AS
SELECT hash(job, task) AS task, time_us, type, if(machine IS NULL, NULL, hash(machine)) AS machine, ordinal
FROM records ANTI JOIN places USING (ordinal)
"""
_TIES = f"""
CREATE TABLE ties AS
SELECT task, time_us, true AS tied FROM events
GROUP BY ALL HAVING count(*) > 1 AND bool_or(type IN {tuple(int(event) for event in ENDS)})
"""
_TIED_AND_PREVIOUS = f"""
SELECT {", ".join(Event._fields)}, tied IS NOT NULL AS is_tied
FROM events SEMI JOIN ties USING (task) LEFT JOIN ties USING (task, time_us)
WHERE {{share}}
QUALIFY tied OR lead(tied) OVER (PARTITION BY task ORDER BY time_us, {_PHASE}, ordinal)
ORDER BY task, time_us, {_PHASE}, ordinal
"""


def usual_places(types: pa.Array) -> np.ndarray:
    return pc.index_in(types, pa.array(TYPES_IN_ORDER, pa.int8())).fill_null(0).to_numpy().astype(np.int64)


def find_places(duck: duckdb.DuckDBPyConnection, spool: Spool, drop_repeats: bool, order_ties: bool) -> None:
    """Makes the table `places`: `ordinal` (a record's number in the spool) and `place`, for the exceptions.

    These are repeats, and the events that share an instant with an end of their task.
    """
    duck.execute("CREATE TABLE places (ordinal BIGINT, place BIGINT)")
    if drop_repeats:
        _scan(duck, spool)
        duck.execute(_REPEATS)
    if order_ties:
        _scan(duck, spool)
        duck.execute(_EVENTS)
        duck.execute(_TIES)
        [(tie_count,)] = duck.sql("SELECT count(*) FROM ties").fetchall()
        shares = math.ceil(tie_count / _TIES_AT_A_TIME)
        for share in range(shares):
            _place_ties(duck, duck.sql(_TIED_AND_PREVIOUS.format(share=f"task % {shares} = {share}")).to_arrow_table())
        duck.execute("DROP TABLE events")


def _place_ties(duck: duckdb.DuckDBPyConnection, events: pa.Table) -> None:
    ordinals = events["ordinal"].filter(events["is_tied"])
    placed = np.fromiter(steps(map(Event, *events.select(Event._fields).to_pydict().values())), (np.int64, 2))
    placed = placed[np.isin(placed[:, 0], ordinals.to_numpy())]
    duck.register("placed", pa.table({"ordinal": placed[:, 0], "place": placed[:, 1]}))
    duck.execute("INSERT INTO places FROM placed")


def _scan(duck: duckdb.DuckDBPyConnection, spool: Spool) -> None:
    """Lets the next query read the spool once, as `records`."""
    schema = pa.schema([*(RECORD.field(name) for name in _IDENTITY), ("ordinal", pa.int64())])

    def numbered() -> Iterator[pa.RecordBatch]:
        first = 0
        for table in spool.tables(_IDENTITY):
            ordinals = pa.arange(first, first + len(table))
            first += len(table)
            yield pa.record_batch([*(column(table, name) for name in _IDENTITY), ordinals], schema)

    duck.register("records", pa.RecordBatchReader.from_batches(schema, numbered()))
