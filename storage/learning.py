"""A cluster's model files, the decisions on which one scores from when, and the examples that refits learn from."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from records.errors import ForeshockError
from records.results import EXAMPLES, LABELS
from records.schema import to_datetime
from storage.clusters import Cluster
from storage.database import Database, transaction
from storage.partitioning import name_of
from storage.tables import SCHEMA, clusters, decisions, examples, labels, models

LABELLED = pa.schema([*EXAMPLES, LABELS.field("labelled_us"), LABELS.field("label")])


@dataclass(frozen=True)
class Decision:
    from_us: int
    model_id: int | None
    cause: str
    report: dict[str, Any] | None = None


@transaction
def add_model(connection: sa.Connection, cluster: Cluster, name: str, file: bytes) -> int:
    """Returns the model's id. A name stands for one content, so adding it again changes nothing."""
    connection.execute(insert(models).values(cluster=cluster.name, name=name, file=file).on_conflict_do_nothing())
    return connection.execute(sa.select(models.c.id).filter_by(cluster=cluster.name, name=name)).scalar_one()


@transaction
def model_file(connection: sa.Connection, model_id: int) -> bytes | None:
    """None if the model's cluster has been dropped."""
    return connection.scalar(sa.select(models.c.file).filter_by(id=model_id))


@transaction
def model_names(connection: sa.Connection, cluster: Cluster) -> dict[int, str]:
    rows = connection.execute(sa.select(models.c.id, models.c.name).filter_by(cluster=cluster.name).order_by("id"))
    return {row.id: row.name for row in rows}


def model_id(database: Database, cluster: Cluster, name: str) -> int:
    for found, known in model_names(database, cluster).items():
        if known == name:
            return found
    raise ForeshockError(f"{cluster.name} has no model named {name!r}. `foreshock models` lists them.")


def previous_model(database: Database, cluster: Cluster) -> str:
    """Returns the name of the model that first scored before the one that is pinned, or else in use."""
    used = [decision.model_id for decision in history(database, cluster) if decision.model_id]
    current = cluster.pinned_model_id or (used[-1] if used else None)
    earlier = [*takewhile(lambda found: found != current, dict.fromkeys(used))]
    if not earlier:
        raise ForeshockError(f"{cluster.name} has no earlier model to roll back to.")
    return model_names(database, cluster)[earlier[-1]]


def listing(database: Database, cluster: Cluster) -> list[tuple[str | None, ...]]:
    """Returns each model's cluster, name, time of first use, cause of that, and present status."""
    decided = history(database, cluster)
    firsts = {decision.model_id: decision for decision in reversed(decided)}
    in_use = decided[-1].model_id if decided else None
    rows: list[tuple[str | None, ...]] = []
    for found, name in model_names(database, cluster).items():
        since = cause = None
        if first := firsts.get(found):
            since = f"{to_datetime(first.from_us):%Y-%m-%d %H:%M}Z" if first.from_us else "the beginning"
            cause = first.cause
        status = [word for word, whose in (("in use", in_use), ("pinned", cluster.pinned_model_id)) if whose == found]
        rows.append((cluster.name, name, since, cause, ", ".join(status)))
    return rows


@transaction
def history(connection: sa.Connection, cluster: Cluster) -> list[Decision]:
    rows = connection.execute(decisions.select().filter_by(cluster=cluster.name).order_by("from_us"))
    return [Decision(*row[1:]) for row in rows]


@transaction
def decide(connection: sa.Connection, cluster: Cluster, decision: Decision) -> Decision:
    """Returns the decision that holds for that time: this one, unless another was stored first."""
    connection.execute(insert(decisions).values(cluster=cluster.name, **vars(decision)).on_conflict_do_nothing())
    stored = decisions.select().filter_by(cluster=cluster.name, from_us=decision.from_us)
    return Decision(*connection.execute(stored).one()[1:])


@transaction
def pin(connection: sa.Connection, cluster: Cluster, model_id: int | None) -> None:
    connection.execute(clusters.update().filter_by(id=cluster.id).values(pinned_model_id=model_id))


def labelled_examples(database: Database, cluster: Cluster, limits: Mapping[int, int], before_us: int) -> pa.Table:
    """Returns each head's latest examples, with the labels known before that time. Older examples are deleted."""
    prune(database, cluster, limits, before_us)
    before = f"'{to_datetime(before_us)}'"
    query = f"""
        SELECT DISTINCT ON (e.head, e.time, e.subject) e.head, e.subject, e.time, e.job, e.task, e.weight, e.inputs,
            l.labelled_at, l.label
        FROM {SCHEMA}.{name_of(examples, cluster.id)} e
        LEFT JOIN {SCHEMA}.{name_of(labels, cluster.id)} l ON l.subject = e.subject AND l.labelled_at < {before}
        WHERE e.time < {before}
        ORDER BY e.head, e.time, e.subject, l.labelled_at"""

    def fetch() -> pa.Table:
        with database.connect_for_arrow() as connection, connection.cursor() as cursor:
            cursor.execute(query)
            return cursor.fetch_arrow_table()

    return database.patiently(fetch).rename_columns(LABELLED.names).cast(LABELLED)


@transaction
def prune(connection: sa.Connection, cluster: Cluster, limits: Mapping[int, int], before_us: int) -> None:
    """Keeps each head's latest examples before that time, and all later ones, with their labels."""
    if not connection.execute(
        clusters.select().filter_by(id=cluster.id).with_for_update(read=True, key_share=True)
    ).first():
        return
    ours, their_labels = (f"{SCHEMA}.{name_of(table, cluster.id)}" for table in (examples, labels))
    connection.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {ours} (head, time, subject), {their_labels} (subject)")
    for head, limit in limits.items():
        newest_surplus = (
            f"SELECT time, subject FROM {ours} WHERE head = :head AND time < :before "
            "ORDER BY time DESC, subject DESC OFFSET :limit LIMIT 1"
        )
        connection.execute(
            sa.text(f"DELETE FROM {ours} WHERE head = :head AND (time, subject) <= ({newest_surplus})"),
            {"head": int(head), "limit": limit, "before": to_datetime(before_us)},
        )
    connection.exec_driver_sql(
        f"DELETE FROM {their_labels} l WHERE NOT EXISTS (SELECT FROM {ours} WHERE subject = l.subject)"
    )
