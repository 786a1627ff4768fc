"""The tables behind the views. They are private: users read the views, which keep their shape."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, SmallInteger
from sqlalchemy.dialects.postgresql import ARRAY, DOUBLE_PRECISION, JSONB, REAL

from records import results
from records.codes import Kind
from records.schema import FIELDS, RECORD

SCHEMA = "foreshock_data"
metadata = sa.MetaData(schema=SCHEMA)

TEXT = sa.Text(collation="C")
TIME = sa.DateTime(timezone=True)
TIME_COLUMNS = {"time_us": "time", "start_us": "start_time", "labelled_us": "labelled_at"}
SQL_TYPES: dict[pa.DataType, sa.types.TypeEngine] = {
    pa.bool_(): Boolean(),
    pa.int8(): SmallInteger(),
    pa.int16(): SmallInteger(),
    pa.int32(): Integer(),
    pa.int64(): BigInteger(),
    pa.float32(): REAL(),
    pa.float64(): DOUBLE_PRECISION(),
    pa.string(): TEXT,
    pa.binary(): LargeBinary(),
    pa.list_(pa.float32()): ARRAY(REAL),
    pa.list_(pa.bool_()): ARRAY(Boolean),
    pa.list_(pa.string()): ARRAY(TEXT),
}


def _columns(fields: Iterable[pa.Field]) -> list[Column]:
    """Wide types come first, so that rows need no padding."""
    widest_first = sorted(fields, key=lambda field: -field.type.bit_width if pa.types.is_primitive(field.type) else 0)
    return [
        Column(TIME_COLUMNS[f.name], TIME) if f.name in TIME_COLUMNS else Column(f.name, SQL_TYPES[f.type])
        for f in widest_first
    ]


def _records(kind: Kind, *derived: pa.Field) -> list[Column]:
    return _columns([RECORD.field("seq"), *(RECORD.field(name) for name in FIELDS[kind]), *derived])


def _cluster(**options: Any) -> Column:
    return Column("cluster", TEXT, sa.ForeignKey("clusters.name", ondelete="CASCADE"), nullable=False, **options)


def _bulk(name: str, *columns: Column, index: tuple[str, ...], by_day: bool = False) -> sa.Table:
    """A table that COPY fills. Each cluster has a partition of it, so that dropping a cluster is quick."""
    return sa.Table(
        name,
        metadata,
        *columns,
        Column("cluster", TEXT, nullable=False),
        sa.Index(f"{name}_lookup", *index),
        postgresql_partition_by="LIST (cluster)",
        info={"bulk": True, "by_day": by_day},
    )


def _model() -> Column:
    return Column("model_id", Integer)


_HISTORY = ("job", "task", "time")

task_events = _bulk(
    "task_events",
    *_records(Kind.TASK, results.RUN, results.DERIVED.field("last_window"), results.RISK, results.KNN_OUTCOME),
    _model(),
    index=_HISTORY,
    by_day=True,
)
usage = _bulk(
    "usage",
    *_records(Kind.USAGE, *(field for field in results.DERIVED if field.name != "last_window")),
    _model(),
    index=_HISTORY,
    by_day=True,
)
meetings = _bulk("meetings", *_columns(results.MEETINGS), index=("event",), by_day=True)
rescores = _bulk("rescores", *_columns(results.RESCORES), _model(), index=_HISTORY, by_day=True)
job_events = _bulk("job_events", *_records(Kind.JOB, results.RISK), _model(), index=("job", "time"))
machine_events = _bulk("machine_events", *_records(Kind.MACHINE), index=("machine", "time"))
machine_attributes = _bulk("machine_attributes", *_records(Kind.ATTRIBUTE), index=("machine", "time"))
machine_windows = _bulk(
    "machine_windows", *_columns(results.MACHINE_WINDOWS), _model(), index=("machine", "time"), by_day=True
)
machine_usage = _bulk("machine_usage", *_records(Kind.MACHINE_USAGE), index=("machine", "time"), by_day=True)
killers = _bulk("killers", *_columns(results.KILLERS), index=_HISTORY)
examples = _bulk("examples", *_columns(results.EXAMPLES), index=("head", "time"))
labels = _bulk("labels", *_columns(results.LABELS), index=("subject",))

RECORD_TABLES = {
    Kind.TASK: task_events,
    Kind.USAGE: usage,
    Kind.JOB: job_events,
    Kind.MACHINE: machine_events,
    Kind.ATTRIBUTE: machine_attributes,
    Kind.MACHINE_USAGE: machine_usage,
}

rejects = sa.Table(
    "rejects",
    metadata,
    Column("cluster", TEXT, index=True),
    *_columns(RECORD.field(name) for name in FIELDS[Kind.REJECT]),
)

clusters = sa.Table(
    "clusters",
    metadata,
    Column("name", TEXT, primary_key=True),
    Column("id", BigInteger, nullable=False, unique=True),
    Column("source", TEXT, nullable=False),
    Column("timezone", TEXT, nullable=False),
    Column("partitions", Integer, nullable=False),
    Column("first_us", BigInteger),
    Column("pinned_model_id", Integer),
)

jobs = sa.Table(
    "jobs",
    metadata,
    _cluster(primary_key=True),
    Column("job", TEXT, primary_key=True),
    Column("owner", TEXT),
    Column("seq", BigInteger, nullable=False),
    Column("family", BigInteger, nullable=False),
)

replays = sa.Table(
    "replays",
    metadata,
    _cluster(primary_key=True),
    Column("first_seq", BigInteger, primary_key=True),
    Column("records", BigInteger, nullable=False),
    Column("reached_us", JSONB, nullable=False),
    Column("plan", JSONB, nullable=False),
    Column("published", Boolean, nullable=False),
)

models = sa.Table(
    "models",
    metadata,
    Column("id", Integer, sa.Identity(), primary_key=True),
    _cluster(),
    Column("name", TEXT, nullable=False),
    Column("file", LargeBinary, nullable=False),
    sa.UniqueConstraint("cluster", "name"),
)

decisions = sa.Table(
    "decisions",
    metadata,
    _cluster(primary_key=True),
    Column("from_us", BigInteger, primary_key=True),
    Column("model_id", Integer),
    Column("cause", TEXT, nullable=False),
    Column("report", JSONB),
)

alerts = sa.Table(
    "alerts",
    metadata,
    _cluster(),
    Column("id", TEXT, primary_key=True),
    Column("kind", TEXT, nullable=False),
    Column("subject", TEXT, nullable=False),
    Column("job", TEXT),
    Column("owner", TEXT),
    Column("severity", TEXT, nullable=False),
    Column("opened_at", TIME, nullable=False),
    Column("changed_at", TIME, nullable=False),
    Column("resolved_at", TIME),
    Column("tasks", Integer, nullable=False),
    Column("summary", TEXT, nullable=False),
    Column("evidence", JSONB, nullable=False),
    Column("labels", JSONB, nullable=False, server_default="{}"),
    sa.Index("alerts_by_time", "cluster", "opened_at"),
)

riskiest = sa.Table(
    "riskiest",
    metadata,
    _cluster(),
    Column("partition", Integer, nullable=False),
    *_columns(results.RISKIEST),
    sa.Index("riskiest_lookup", "cluster", "partition"),
)

totals = sa.Table(
    "totals",
    metadata,
    Column("id", BigInteger, sa.Identity(), primary_key=True),
    _cluster(),
    Column("partition", Integer, nullable=False),
    Column("aggregate", TEXT, nullable=False),
    Column("size", Integer, nullable=False),
    Column("subjects", ARRAY(TEXT), nullable=False),
    Column("cells", ARRAY(DOUBLE_PRECISION), nullable=False),
    sa.Index("totals_lookup", "cluster", "aggregate"),
)

progress = sa.Table(
    "progress",
    metadata,
    _cluster(primary_key=True),
    Column("partition", Integer, primary_key=True),
    Column("through", BigInteger, nullable=False),
    Column("clock_us", BigInteger, nullable=False),
    Column("live_tasks", BigInteger, nullable=False),
)

partitions = sa.Table(
    "partitions",
    metadata,
    Column("topic", TEXT, primary_key=True),
    Column("partition", Integer, primary_key=True),
    Column("topic_id", TEXT, nullable=False),
    Column("epoch", BigInteger, nullable=False),
    Column("next_offset", BigInteger, nullable=False),
    Column("checkpoint", JSONB, nullable=False),
)

outbox = sa.Table(
    "outbox",
    metadata,
    Column("id", BigInteger, sa.Identity(), primary_key=True),
    Column("partition", Integer, nullable=False),
    Column("topic", TEXT, nullable=False),
    Column("key", TEXT, nullable=False),
    Column("value", TEXT, nullable=False),
    Column("content_type", TEXT, nullable=False),
)

gaps = sa.Table(
    "gaps",
    metadata,
    Column("topic", TEXT, primary_key=True),
    Column("partition", Integer, primary_key=True),
    Column("from_offset", BigInteger, primary_key=True),
    Column("until_offset", BigInteger, primary_key=True),
    Column("found_at", TIME, nullable=False, server_default=sa.func.now()),
    Column("consequence", TEXT, nullable=False),
)

notebooks = sa.Table(
    "notebooks",
    metadata,
    Column("name", TEXT, primary_key=True),
    Column("epoch", BigInteger, nullable=False),
    Column("cluster", TEXT, sa.ForeignKey("clusters.name", ondelete="CASCADE")),
)

notes = sa.Table(
    "notes",
    metadata,
    Column("notebook", TEXT, sa.ForeignKey("notebooks.name", ondelete="CASCADE"), primary_key=True),
    Column("key", TEXT, primary_key=True),
    Column("value", JSONB, nullable=False),
)

identity = sa.Table("identity", metadata, Column("id", TEXT, primary_key=True))

installed_views = sa.Table(
    "installed_views", metadata, Column("name", TEXT, primary_key=True), Column("digest", TEXT, nullable=False)
)

BULK_TABLES = [table for table in metadata.tables.values() if table.info.get("bulk")]
