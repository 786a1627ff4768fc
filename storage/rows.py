"""Turns the step's results into the rows of each table."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from records.codes import Kind
from records.messages import AlertEvent, Outgoing
from records.results import Results
from records.schema import distinct_kinds, taken
from storage import tables
from storage.clusters import Cluster
from storage.totals import Totals

TIMESTAMP = pa.timestamp("us", "UTC")


@dataclass(frozen=True)
class Batch:
    """All that one run of frames adds. `cluster` is None where nothing says which one it concerns.

    `totals` are added to the aggregates. `riskiest`, unless None, replaces the partition's list.
    """

    cluster: Cluster | None
    rows: dict[sa.Table, pa.Table] = field(default_factory=dict)
    totals: Totals = field(default_factory=dict)
    riskiest: pa.Table | None = None
    alerts: list[AlertEvent] = field(default_factory=list)
    outgoing: list[Outgoing] = field(default_factory=list)
    progress: dict[str, int] | None = None


def rows_of(results: Results, cluster: str, model_id: int | None) -> dict[sa.Table, pa.Table]:
    """Leaves out the tables that get no rows."""
    records = results.records
    by_kind = {**tables.RECORD_TABLES, Kind.REJECT: tables.rejects}
    sources = {
        tables.meetings: results.meetings,
        tables.rescores: results.rescores,
        tables.killers: results.killers,
        tables.examples: results.examples,
        tables.labels: results.labels,
    }
    rows = {table: shaped(table, source, cluster=cluster) for table, source in sources.items() if source.num_rows}
    if results.machine_windows.num_rows:
        scored = {} if model_id is None else {"model_id": model_id}
        rows[tables.machine_windows] = shaped(
            tables.machine_windows, results.machine_windows, cluster=cluster, **scored
        )
    kinds = records["kind"].to_numpy()
    for kind in distinct_kinds(kinds):
        table, chosen = by_kind[kind], np.flatnonzero(kinds == kind)
        own = records.select([name for name in records.column_names if tables.TIME_COLUMNS.get(name, name) in table.c])
        rows[table] = shaped(table, own if len(chosen) == len(kinds) else taken(own, chosen), cluster=cluster)
    for table, found in rows.items():
        if "model_id" in table.c and "risk" in found.column_names:
            predicted = pa.repeat(True, found.num_rows) if table is tables.usage else found["risk"].is_valid()
            rows[table] = found.append_column("model_id", pc.if_else(predicted, pa.scalar(model_id, pa.int32()), None))
    return rows


def shaped(table: sa.Table, source: pa.Table, **constants: str | int) -> pa.Table:
    """Returns the columns of `source` that `table` has, with its names and types. Those all null are left out."""
    columns = {}
    for name, values in zip(source.column_names, source.columns, strict=True):
        stored_name = tables.TIME_COLUMNS.get(name, name)
        if stored_name in table.c and values.null_count < len(values):
            if name in tables.TIME_COLUMNS:
                values = values.cast(TIMESTAMP)
            columns[stored_name] = values.cast(pa.int16()) if values.type == pa.int8() else values
    for name, value in constants.items():
        columns[name] = pa.repeat(pa.scalar(value, pa.int32() if isinstance(value, int) else None), source.num_rows)
    return pa.table(columns)
