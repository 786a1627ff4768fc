"""Events of jobs and tasks, by day, type and tier."""

import numpy as np

from records.codes import Kind
from records.schema import AFTER_TRACE_US, DAY_US
from storage.aggregate_tables import EVENTS
from storage.totals import Chunk
from streams.aggregates.facts import Facts, amounts
from streams.aggregates.summing import summed


def events(facts: Facts) -> Chunk | None:
    rows = facts.rows
    counted = (rows["kind"] == Kind.JOB) | (rows["kind"] == Kind.TASK)
    if not counted.any():
        return None
    outside = rows["before_trace"] | (rows["time_us"] == AFTER_TRACE_US)
    columns = {
        "day": np.where(outside, np.nan, rows["time_us"] // DAY_US),
        "kind": rows["kind"],
        "type": rows["type"],
        "tier": np.broadcast_to(amounts(facts.records, "tier"), len(rows)),  # the event's own, as in the events view
    }
    return summed(EVENTS, {name: values[counted] for name, values in columns.items()} | {"count": 1})
