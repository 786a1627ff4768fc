"""Totals that are kept current as the stream runs. Each is a table, and a function that counts one frame into it."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from records.codes import Kind
from records.results import Results
from records.schema import AFTER_TRACE_US, column
from storage import tables


def event_counts(results: Results) -> pa.Table:
    records = results.records
    time_us = column(records, "time_us")
    outside = pc.or_(column(records, "before_trace").fill_null(False), pc.equal(time_us, AFTER_TRACE_US))
    day = pc.if_else(outside, None, time_us).cast(pa.timestamp("us")).cast(pa.date32())
    events = pa.table({"day": day, **{name: column(records, name) for name in ("kind", "type", "tier")}})
    events = events.filter(pc.is_in(events["kind"], pa.array([Kind.JOB, Kind.TASK], pa.int8())))
    counts = events.group_by(events.column_names, use_threads=False).aggregate([([], "count_all")])
    return counts.rename_columns({"count_all": "count"})


AGGREGATES: dict[sa.Table, Callable[[Results], pa.Table]] = {tables.event_counts: event_counts}


def totals(results: Results) -> dict[sa.Table, pa.Table]:
    return {table: count(results) for table, count in AGGREGATES.items()} if results.records.num_rows else {}
