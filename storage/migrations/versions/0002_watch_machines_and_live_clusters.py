"""Add what machines, collectors and delivery store."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0002"
down_revision = "0001"

SCHEMA = "foreshock_data"
TEXT = sa.Text(collation="C")


def upgrade() -> None:
    op.create_table(
        "machine_usage",
        sa.Column("seq", sa.BigInteger()),
        sa.Column("time", sa.DateTime(timezone=True)),
        sa.Column("start_time", sa.DateTime(timezone=True)),
        sa.Column("cpu_share", sa.Double()),
        sa.Column("cpu_share_peak", sa.Double()),
        sa.Column("memory_share", sa.Double()),
        sa.Column("memory_share_peak", sa.Double()),
        sa.Column("mai", sa.Double()),
        sa.Column("disk_io_avg", sa.Double()),
        sa.Column("disk_io_peak", sa.Double()),
        sa.Column("disk_share", sa.Double()),
        sa.Column("memory_bandwidth", sa.Double()),
        sa.Column("network_in", sa.Double()),
        sa.Column("network_out", sa.Double()),
        sa.Column("load_1", sa.Double()),
        sa.Column("load_5", sa.Double()),
        sa.Column("load_15", sa.Double()),
        sa.Column("samples", sa.Integer()),
        sa.Column("late", sa.Boolean()),
        sa.Column("machine", TEXT),
        sa.Column("cluster", TEXT, nullable=False),
        schema=SCHEMA,
        postgresql_partition_by="LIST (cluster)",
    )
    op.create_index("machine_usage_lookup", "machine_usage", ["machine", "time"], schema=SCHEMA)
    op.create_table(
        "machine_windows",
        sa.Column("time", sa.DateTime(timezone=True)),
        sa.Column("tasks", sa.Integer()),
        sa.Column("online_tasks", sa.Integer()),
        sa.Column("measured_tasks", sa.Integer()),
        sa.Column("online_cpu", sa.REAL()),
        sa.Column("offline_cpu", sa.REAL()),
        sa.Column("online_memory", sa.REAL()),
        sa.Column("offline_memory", sa.REAL()),
        sa.Column("cpu_capacity", sa.REAL()),
        sa.Column("memory_capacity", sa.REAL()),
        sa.Column("judged_tasks", sa.Integer()),
        sa.Column("victims", sa.Integer()),
        sa.Column("slowdown", sa.REAL()),
        sa.Column("machine", TEXT),
        sa.Column("platform", TEXT),
        sa.Column("tenant_job", postgresql.ARRAY(TEXT)),
        sa.Column("tenant_task", postgresql.ARRAY(TEXT)),
        sa.Column("tenant_online", postgresql.ARRAY(sa.Boolean())),
        sa.Column("tenant_share", postgresql.ARRAY(sa.REAL())),
        sa.Column("tenant_cpu", postgresql.ARRAY(sa.REAL())),
        sa.Column("tenant_memory", postgresql.ARRAY(sa.REAL())),
        sa.Column("tenant_cpi", postgresql.ARRAY(sa.REAL())),
        sa.Column("tenant_mai", postgresql.ARRAY(sa.REAL())),
        sa.Column("tenant_cpi_norm", postgresql.ARRAY(sa.REAL())),
        sa.Column("tenant_cpi_threshold", postgresql.ARRAY(sa.REAL())),
        sa.Column("tenant_last_cpi", postgresql.ARRAY(sa.REAL())),
        sa.Column("tenant_predicted_cpi", postgresql.ARRAY(sa.REAL())),
        sa.Column("tenant_interference_score", postgresql.ARRAY(sa.REAL())),
        sa.Column("model_id", sa.Integer()),
        sa.Column("cluster", TEXT, nullable=False),
        schema=SCHEMA,
        postgresql_partition_by="LIST (cluster)",
    )
    op.create_index("machine_windows_lookup", "machine_windows", ["machine", "time"], schema=SCHEMA)
    op.create_table(
        "notebooks",
        sa.Column("name", TEXT, nullable=False),
        sa.Column("epoch", sa.BigInteger(), nullable=False),
        sa.Column("cluster", TEXT),
        sa.ForeignKeyConstraint(["cluster"], ["foreshock_data.clusters.name"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("name"),
        schema=SCHEMA,
    )
    op.create_table(
        "notes",
        sa.Column("notebook", TEXT, nullable=False),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("value", postgresql.JSONB(astext_type=sa.Text()), nullable=False),
        sa.ForeignKeyConstraint(["notebook"], ["foreshock_data.notebooks.name"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("notebook", "key"),
        schema=SCHEMA,
    )
    op.add_column(
        "alerts",
        sa.Column("labels", postgresql.JSONB(astext_type=sa.Text()), server_default="{}", nullable=False),
        schema=SCHEMA,
    )
    op.add_column(
        "intake_streams", sa.Column("heard_us", sa.BigInteger(), server_default="0", nullable=False), schema=SCHEMA
    )
    op.add_column(
        "intake_streams", sa.Column("silent_us", sa.BigInteger(), server_default="0", nullable=False), schema=SCHEMA
    )
    op.add_column(
        "intake_streams", sa.Column("noticed_us", sa.BigInteger(), server_default="0", nullable=False), schema=SCHEMA
    )
    op.add_column(
        "intake_streams", sa.Column("ended_us", sa.BigInteger(), server_default="0", nullable=False), schema=SCHEMA
    )
    op.add_column("job_events", sa.Column("labels", TEXT), schema=SCHEMA)
    op.add_column("machine_events", sa.Column("disk_capacity", sa.Double()), schema=SCHEMA)
    op.add_column("machine_events", sa.Column("reason", TEXT), schema=SCHEMA)
    op.add_column("machine_events", sa.Column("failure_domain", TEXT), schema=SCHEMA)
    op.add_column("task_events", sa.Column("instances", sa.Integer()), schema=SCHEMA)
    op.add_column("task_events", sa.Column("try_number", sa.Integer()), schema=SCHEMA)
    op.add_column("task_events", sa.Column("replaces", TEXT), schema=SCHEMA)
    op.add_column("task_events", sa.Column("task_type", TEXT), schema=SCHEMA)
    op.add_column("task_events", sa.Column("cpu_set", TEXT), schema=SCHEMA)
    op.add_column("task_events", sa.Column("machines", TEXT), schema=SCHEMA)
    op.add_column("usage", sa.Column("disk_share", sa.Double()), schema=SCHEMA)
    op.add_column("usage", sa.Column("memory_bandwidth", sa.Double()), schema=SCHEMA)
    op.add_column("usage", sa.Column("network_in", sa.Double()), schema=SCHEMA)
    op.add_column("usage", sa.Column("network_out", sa.Double()), schema=SCHEMA)
    op.add_column("usage", sa.Column("load_1", sa.Double()), schema=SCHEMA)
    op.add_column("usage", sa.Column("load_5", sa.Double()), schema=SCHEMA)
    op.add_column("usage", sa.Column("load_15", sa.Double()), schema=SCHEMA)
    op.add_column("usage", sa.Column("cpi_peak", sa.Double()), schema=SCHEMA)
    op.add_column("usage", sa.Column("mai_peak", sa.Double()), schema=SCHEMA)
    op.add_column("usage", sa.Column("samples", sa.Integer()), schema=SCHEMA)
