"""What a cluster holds, in a few numbers."""

from dataclasses import dataclass

import sqlalchemy as sa

from records.codes import EventType
from storage import tables
from storage.clusters import Cluster
from storage.database import transaction


@dataclass(frozen=True)
class Summary:
    records: dict[str, int]
    """By kind, in words."""
    rejects: int
    attempts: dict[str, int]
    """By outcome, in words."""
    scored_attempts: int
    forecasts: int
    alerts: dict[str, int]
    model: str | None
    gaps: int
    lacks_cpi: bool = False
    """There is usage, and none of it has a CPI."""


@transaction
def summarise(connection: sa.Connection, cluster: Cluster) -> Summary:
    def count(table: sa.Table, *conditions: sa.ColumnElement) -> int:
        query = sa.select(sa.func.count()).select_from(table).where(table.c.cluster == cluster.name, *conditions)
        return connection.execute(query).scalar_one()

    events, alerts, models = tables.task_events.c, tables.alerts.c, tables.models.c
    by_type = sa.select(events.type, sa.func.count(), sa.func.count(events.run), sa.func.count(events.risk))
    rows = {
        row[0]: row[1:] for row in connection.execute(by_type.filter_by(cluster=cluster.name).group_by(events.type))
    }
    ends = (EventType.FINISH, EventType.EVICT, EventType.KILL, EventType.FAIL, EventType.LOST)
    attempts = {end.name.lower(): rows[end][1] for end in ends if end in rows}
    starts, _, scored = rows.get(EventType.SCHEDULE, (0, 0, 0))
    attempts["no end yet"] = starts - sum(attempts.values())
    others = (tables.job_events, tables.machine_events, tables.machine_attributes)
    records = {"task events": sum(row[0] for row in rows.values()), "usage windows": count(tables.usage)}
    records |= {table.name.replace("_", " "): count(table) for table in others}
    records["machine usage windows"] = count(tables.machine_usage)
    by_kind = sa.select(alerts.kind, sa.func.count()).filter_by(cluster=cluster.name).group_by("kind").order_by("kind")
    latest = sa.select(models.name).select_from(
        tables.decisions.outerjoin(tables.models, models.id == tables.decisions.c.model_id)
    )
    with_cpi = sa.exists().where(tables.usage.c.cluster == cluster.name, tables.usage.c.cpi.is_not(None))
    return Summary(
        records=records,
        rejects=count(tables.rejects),
        attempts=attempts,
        scored_attempts=scored,
        forecasts=count(tables.usage, tables.usage.c.model_id.is_not(None)),
        alerts={row[0]: row[1] for row in connection.execute(by_kind)},
        model=connection.scalar(
            latest.where(tables.decisions.c.cluster == cluster.name).order_by(tables.decisions.c.from_us.desc())
        ),
        gaps=connection.execute(sa.select(sa.func.count()).select_from(tables.gaps)).scalar_one(),
        lacks_cpi=records["usage windows"] > 0 and not connection.scalar(sa.select(with_cpi)),
    )
