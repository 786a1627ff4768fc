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
    op.add_column("job_events", sa.Column("labels", TEXT), schema=SCHEMA)
    op.add_column("task_events", sa.Column("replaces", TEXT), schema=SCHEMA)
