"""The tables in which intake keeps its place."""

import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, Integer, LargeBinary

from storage.tables import TEXT, TIME, metadata


def _cluster_id(primary_key: bool = False) -> Column:
    key = sa.ForeignKey("clusters.id", ondelete="CASCADE")
    return Column("cluster_id", BigInteger, key, nullable=False, primary_key=primary_key)


lease = sa.Table(
    "intake_lease",
    metadata,
    Column("topic", TEXT, primary_key=True),
    Column("epoch", BigInteger, nullable=False),
    Column("commits", BigInteger, nullable=False),
    Column("expires_at", TIME, nullable=False),
)

positions = sa.Table(
    "intake_positions",
    metadata,
    Column("partition", Integer, primary_key=True, autoincrement=False),
    Column("topic_id", TEXT, nullable=False),
    Column("next_offset", BigInteger, nullable=False),
    Column("waiting", LargeBinary, nullable=False),
)

streams = sa.Table(
    "intake_streams",
    metadata,
    _cluster_id(primary_key=True),
    *(Column(name, BigInteger, nullable=False) for name in ("next_seq", "clock_us", "latest_us")),
    *(Column(name, BigInteger, nullable=False) for name in ("late", "repeats", "rejects")),
    *(
        Column(name, BigInteger, nullable=False, server_default="0")
        for name in ("heard_us", "silent_us", "noticed_us", "ended_us")
    ),
)

journal = sa.Table(
    "intake_journal",
    metadata,
    Column("id", BigInteger, sa.Identity(), primary_key=True),
    _cluster_id(),
    Column("records", Integer, nullable=False),
    Column("through", BigInteger, nullable=False),
    Column("clock_us", BigInteger, nullable=False),
    Column("frame", LargeBinary, nullable=False),
)

seen = sa.Table(
    "intake_seen",
    metadata,
    Column("block", BigInteger, nullable=False, index=True),
    Column("digests", LargeBinary, nullable=False),
)
