"""What delivery asks of the `alerts` table."""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from records.messages import Alert, AlertEvent, enveloped
from storage.clusters import LIVE
from storage.database import transaction
from storage.tables import alerts, clusters


@dataclass(frozen=True)
class Standing:
    cluster_id: int
    is_open: bool


@transaction
def standing(connection: sa.Connection, ids: Collection[str]) -> dict[str, Standing]:
    """Leaves out the alerts that are not stored."""
    query = sa.select(alerts.c.id, clusters.c.id, alerts.c.resolved_at.is_(None)).join_from(alerts, clusters)
    return {alert_id: Standing(*rest) for alert_id, *rest in connection.execute(query.where(_among(ids)))}


@transaction
def latest(connection: sa.Connection, ids: Collection[str], replayed: bool) -> list[tuple[AlertEvent, int]]:
    """Returns the latest message of those alerts and of all open ones, oldest first, with their cluster's id.

    The open alerts of replays are left out unless they are asked for.
    """
    is_replayed = clusters.c.source != LIVE
    wanted = alerts.c.resolved_at.is_(None) & (sa.true() if replayed else ~is_replayed)
    query = sa.select(alerts, is_replayed.label("replayed"), clusters.c.id.label("cluster_id")).join(clusters)
    rows = connection.execute(query.where(wanted | _among(ids)).order_by(alerts.c.changed_at, alerts.c.id))
    return [(_event(row), row.cluster_id) for row in rows]


def _among(ids: Collection[str]) -> sa.ColumnElement[bool]:
    # No stored text holds a NUL, and PostgreSQL refuses to be asked for one.
    return alerts.c.id == sa.any_(sa.literal([each for each in ids if "\0" not in each], sa.ARRAY(sa.Text)))


def _event(row: sa.Row) -> AlertEvent:
    subject_type, _, subject = row.subject.partition("/")
    derived = {
        "change": "resolved" if row.resolved_at else "opened" if row.changed_at == row.opened_at else "worsened",
        "subject_type": subject_type,
        "machine": subject if subject_type == "machine" else None,
    }
    return enveloped(Alert.model_validate(row._asdict() | derived), row.subject, row.changed_at, row.severity)
