"""Runs by the five minutes in which they ended, with what the failed ones had held."""

import numpy as np

from records.codes import FAILURES, EventType
from records.schema import AFTER_TRACE_US, SECOND_US
from storage.aggregate_tables import RUN_ENDS, WINDOW_US
from storage.totals import Chunk
from streams.aggregates.facts import Facts
from streams.aggregates.lives import Mark
from streams.aggregates.summing import summed


def run_ends(facts: Facts) -> Chunk | None:
    if not len(rows := facts.where(facts.marked(Mark.END) & (facts.rows["time_us"] < AFTER_TRACE_US))):
        return None
    outcome = rows["outcome"].copy()
    failed = np.isin(outcome, FAILURES)
    columns = {"slot": rows["time_us"] // WINDOW_US, "runs": 1, "failed": failed}
    columns["evicted"] = outcome == EventType.EVICT
    columns["failed_s"] = np.maximum(rows["length_us"], 0) / SECOND_US * failed
    columns |= {f"failed_{name}": rows[name] * failed for name in ("cpu_s", "memory_s")}
    return summed(RUN_ENDS, columns)
