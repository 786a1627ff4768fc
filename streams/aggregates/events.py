"""Events of jobs and tasks, by day, type and tier."""

import numpy as np

from records.schema import AFTER_TRACE_US, DAY_US
from storage.aggregate_tables import EVENTS
from storage.totals import Chunk
from streams.aggregates.facts import Facts
from streams.aggregates.lives import Mark
from streams.aggregates.summing import summed


def events(facts: Facts) -> Chunk | None:
    counted = facts.marked(Mark.EVENT)
    if not len(rows := facts.rows if counted.all() else facts.where(counted)):
        return None
    time_us = rows["time_us"].copy()
    day = np.where(rows["before_trace"] | (time_us == AFTER_TRACE_US), np.nan, time_us // DAY_US)
    return summed(
        EVENTS, {"day": day, "kind": rows["kind"], "type": rows["type"], "tier": rows["own_tier"], "count": 1}
    )
