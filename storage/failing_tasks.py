"""Reads the history of a cluster's tasks that have failed, on which policies are priced."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import sqlalchemy as sa
from psycopg import sql

from records.codes import ENDS, FAILURES, EventType, Tier
from records.schema import AFTER_TRACE_US, SECOND_US, to_datetime
from storage import clusters
from storage.database import Database
from storage.export import stream
from storage.tables import SCHEMA

_EVENTS = """
    SELECT t.number AS task, e.seq, e.run, e.type, date_part('epoch', e.time) AS time_s, e.before_trace,
        e.tier, e.cpu_request, e.memory_request, date_part('epoch', t.flagged_at) AS flagged_s
    FROM (
        SELECT job, task, min(flagged_at) AS flagged_at, row_number() OVER () AS number
        FROM (
            SELECT job, task, NULL AS flagged_at FROM {schema}.task_events
            WHERE cluster = {cluster} AND type = ANY({failures}) AND alloc_set IS NOT TRUE
            UNION ALL
            SELECT job, task, time FROM {schema}.killers WHERE cluster = {cluster}
        ) marks
        GROUP BY job, task HAVING bool_or(flagged_at IS NULL)
    ) t
    JOIN {schema}.task_events e USING (job, task)
    WHERE e.cluster = {cluster} AND e.type = ANY({types}) AND e.time < {after_trace}
"""


@dataclass(frozen=True)
class History:
    """`runs` has a row for each run of a task that has failed, in order, and for each end whose start is not known.

    Its columns: `life` (a task, up to a finish), `failures_before` in that life, `scheduled` (its start is known),
    `start_s`, `end_s`, `outcome` (an EventType, NaN if no end was seen), `tier`, `flagged_s`, `cpu_hours`,
    `memory_hours`. A run with no end lasts until the task's next start, or else until `now_s`.
    """

    runs: pd.DataFrame
    now_s: float
    schedulings: int
    eviction_share: dict[Tier, float]


def read_history(database: Database, name: str) -> History:
    """Raises ForeshockError if there is no such cluster."""
    cluster = clusters.named(database, name)
    query = sql.SQL(_EVENTS).format(
        schema=sql.Identifier(SCHEMA),
        cluster=name,
        failures=list(map(int, FAILURES)),
        types=list(map(int, (EventType.SCHEDULE, *ENDS))),
        after_trace=to_datetime(AFTER_TRACE_US),
    )
    with stream(database, query) as batches:
        events = batches.read_all().sort_by([(key, "ascending") for key in ("task", "time_s", "seq")]).to_pandas()
    now_s = max(clusters.progress(database, cluster).clock_us / SECOND_US, events["time_s"].to_numpy().max(initial=0))
    counts = sa.text("""
        SELECT tier, coalesce(sum(count) FILTER (WHERE type = 'schedule'), 0)::bigint,
            coalesce(sum(count) FILTER (WHERE type = 'evict'), 0)::bigint
        FROM event_counts WHERE cluster = :name AND scope = 'task' GROUP BY tier
    """)
    with database.engine.connect() as connection:
        tiers = connection.execute(counts, {"name": name}).all()
    shares = {Tier[tier.upper()]: min(evicted / started, 1) for tier, started, evicted in tiers if tier and started}
    return History(_runs(events, now_s), now_s, sum(started for _, started, _ in tiers), shares)


def _runs(events: pd.DataFrame, now_s: float) -> pd.DataFrame:
    known = ["tier", "cpu_request", "memory_request"]
    events[known] = events.groupby("task")[known].ffill()
    following = events.groupby("task")[["run", "type", "time_s"]].shift(-1)
    is_start = events["type"] == EventType.SCHEDULE
    is_closed = is_start & (following["run"] == events["seq"])
    runs = events[["task", "flagged_s", *known]].assign(
        scheduled=is_start,
        start_s=events["time_s"],
        end_s=following["time_s"].fillna(now_s).where(is_start, events["time_s"]),
        outcome=following["type"].where(is_closed).where(is_start, events["type"]),
        timed=is_start & ~events["before_trace"].eq(True),
    )
    runs = runs[~is_closed.shift(fill_value=False)].reset_index(drop=True)
    life = (runs["task"].ne(runs["task"].shift()) | runs["outcome"].shift().eq(EventType.FINISH)).cumsum()
    failed = runs["outcome"].isin(FAILURES)
    hours = np.where(runs["timed"], (runs["end_s"] - runs["start_s"]) / 3600, 0)
    return runs.drop(columns=["task", "timed", "cpu_request", "memory_request"]).assign(
        life=life,
        failures_before=failed.groupby(life).cumsum() - failed,
        cpu_hours=hours * runs["cpu_request"],
        memory_hours=hours * runs["memory_request"],
    )
