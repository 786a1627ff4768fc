"""Sorts records of one kind on disk: by time, then each task's own order, then position in the source."""

from collections.abc import Iterator

import duckdb
import pyarrow as pa

from records.codes import ENDS, EventType, Kind
from records.schema import RECORD, column
from replay.duck import connect
from replay.spool import Spool

_BATCH_ROWS = 65_536
_IDENTITY = ("time_us", "start_us", "type", "job", "task", "machine")

_LIFE = (
    *(EventType.SUBMIT, EventType.QUEUE, EventType.ENABLE, EventType.UPDATE_PENDING),
    *(EventType.SCHEDULE, EventType.UPDATE_RUNNING, *ENDS),
    *(EventType.REMOVE, EventType.ADD, EventType.UPDATE),
)
_PHASE = "(CASE type " + " ".join(f"WHEN {event} THEN {phase}" for phase, event in enumerate(_LIFE)) + " END)::TINYINT"
_IS_END = f"type IN ({', '.join(str(event) for event in ENDS)})"

# An end that shares its instant with other events of its task either closes the life (submit, start, end) that they
# belong to, or the one before. So each event of such an instant gets the number of its life, from 0 for the one that
# the first end closes. What the task was doing just before decides; where that is unknown, the machines do.
# Nothing later is consulted, so cutting a trace short changes no order.
_TIES = f"""
CREATE TABLE ties AS
SELECT job, task, time_us FROM events GROUP BY ALL HAVING bool_or({_IS_END}) AND NOT bool_and({_IS_END})
"""
_LIVES = f"""
CREATE TABLE lives AS
WITH instants AS (
    SELECT job, task, time_us,
        count_if(type = {EventType.SUBMIT}) AS submits,
        count_if(type = {EventType.SCHEDULE}) AS starts,
        count_if({_IS_END}) AS ends,
        count_if({_IS_END} AND machine IS NOT NULL) AS placed_ends,
        bool_or(type = {EventType.UPDATE_RUNNING}) AS updated,
        coalesce(bit_xor(hash(machine)) FILTER (machine IS NOT NULL AND (type = {EventType.SCHEDULE} OR {_IS_END})), 0)
            <> 0 AS moved
    FROM events SEMI JOIN ties USING (job, task)
    GROUP BY ALL
), changes AS (
    SELECT *, starts = ends AND placed_ends = ends AND moved AS elsewhere,
        CASE WHEN starts <> ends THEN starts > ends WHEN starts > 0 AND placed_ends = ends AND moved THEN true
            WHEN updated AND ends = 0 THEN true END AS runs,
        CASE WHEN ends = 0 OR starts > ends THEN true WHEN submits <> ends THEN submits > ends END AS lives
    FROM instants
), histories AS (
    SELECT *, last_value(runs IGNORE NULLS) OVER earlier AS ran, last_value(lives IGNORE NULLS) OVER earlier AS lived
    FROM changes
    WINDOW earlier AS (PARTITION BY job, task ORDER BY time_us ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
), states AS (
    SELECT job, task, time_us, starts > 0 AND elsewhere OR coalesce(ran, placed_ends > starts) AS running,
        running OR coalesce(lived, submits < ends) AS alive, submits > 0 AS resubmitted
    FROM histories SEMI JOIN ties USING (job, task, time_us)
)
SELECT ordinal,
    row_number() OVER (PARTITION BY job, task, time_us, if({_IS_END}, -1, type) ORDER BY ordinal) - 1 + CASE
        WHEN {_IS_END} OR type = {EventType.UPDATE_RUNNING} THEN 0
        WHEN type = {EventType.SCHEDULE} THEN running::INT
        WHEN type = {EventType.SUBMIT} THEN alive::INT
        ELSE (running OR alive AND resubmitted)::INT
    END AS life
FROM events JOIN states USING (job, task, time_us)
"""


def sort(spool: Spool, kind: Kind, drop_repeats: bool) -> Spool:
    """Returns a sorted spool, and deletes the one given. With `drop_repeats`, a repeated record is kept once."""
    names = spool.schema.names
    source, order = "records", ["time_us", *([_PHASE] if "type" in names else []), "ordinal"]
    result = Spool(spool.path.with_suffix(".sorted"), spool.schema)
    with connect(spool.path.with_suffix(".spill")) as duck:
        kept = ""
        if drop_repeats:
            identity = [name for name in _IDENTITY if name in names]
            _scan(duck, "records", spool, identity)
            duck.execute(
                f"CREATE TABLE firsts AS SELECT min(ordinal) ordinal FROM records GROUP BY {','.join(identity)}"
            )
            kept = " SEMI JOIN firsts USING (ordinal)"
        if kind == Kind.TASK:
            _scan(duck, "records", spool, ["time_us", "type", "job", "task", "machine"])
            duck.execute(f"CREATE TABLE events AS FROM records{kept}")
            if duck.execute(_TIES).fetchall() != [(0,)]:
                duck.execute(_LIVES)
                source += " LEFT JOIN lives USING (ordinal)"
                order.insert(1, "coalesce(life, 0)")
            duck.execute("DROP TABLE events")
        _scan(duck, "records", spool, names)
        columns = ", ".join(f'"{name}"' for name in names)
        query = duck.sql(f"SELECT {columns} FROM {source}{kept} ORDER BY {', '.join(order)}")
        for batch in query.to_arrow_reader(_BATCH_ROWS):
            result.write(pa.table(batch).cast(spool.schema))
    result.close()
    spool.path.unlink()
    return result


def _scan(duck: duckdb.DuckDBPyConnection, view: str, spool: Spool, names: list[str]) -> None:
    """Lets the next query read the spool once, with each record's number as `ordinal`."""

    def numbered() -> Iterator[pa.RecordBatch]:
        first = 0
        for table in spool.tables(names):
            yield pa.record_batch(
                [*(column(table, name) for name in names), pa.arange(first, first + len(table))], schema
            )
            first += len(table)

    schema = pa.schema([*(RECORD.field(name) for name in names), ("ordinal", pa.int64())])
    duck.register(view, pa.RecordBatchReader.from_batches(schema, numbered()))
