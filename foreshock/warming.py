"""Numba compiles at the first call, which on a new installation takes half a minute. No alert must wait for that."""

import pyarrow as pa

from models.file import Model
from records.codes import EventType, Kind
from records.placement import on_machines
from records.policy import Policy
from records.schema import DAY_US, HOUR_US, MINUTE_US, RECORD
from replay.routing import Router
from storage import clusters
from storage.clusters import LIVE
from storage.database import Database
from streams import aggregates
from streams.cluster import ClusterState
from streams.ranking import riskiest

_START_US = 20_000 * DAY_US


def get_ready(database: Database) -> None:
    """The models' libraries take seconds to load. A live cluster must not wait for them; a replay may not need them."""
    live = any(cluster.source == LIVE for cluster in clusters.every(database))
    warm_up(Model.starter() if live else None)


def warm_up(model: Model | None = None) -> None:
    """Takes one made-up run through every step, and keeps nothing of it."""
    end_us, task = _START_US + MINUTE_US, {"job": "job", "task": "task", "machine": "machine", "memory_request": 1.0}
    rows = [
        {"kind": Kind.TASK, "time_us": _START_US, "type": EventType.SCHEDULE, **task},
        {"kind": Kind.USAGE, "time_us": end_us, "start_us": _START_US, "cpu_avg": 1.0, "memory_avg": 1.0, **task},
        {"kind": Kind.TASK, "time_us": end_us, "type": EventType.FAIL, **task},
    ]
    schema = pa.schema(field for field in RECORD if any(field.name in row for row in rows))
    records, held = Router().route(pa.Table.from_pylist(rows, schema)), ClusterState(clock_us=end_us + HOUR_US)
    held.advance(records, on_machines(records), model, Policy())
    aggregates.totals(aggregates.observe(held.memory, records, held.clock_us, Policy()))
    held.state.recall("job", 0)
    riskiest(held.state, 1)
