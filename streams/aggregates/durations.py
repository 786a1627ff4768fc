"""How long runs last, and how long tasks stay in each state."""

import numpy as np

from records.schema import SECOND_US
from storage.aggregate_tables import RUN_LENGTHS, STATE_TIMES, Aggregate
from storage.totals import Chunk
from streams.aggregates.facts import Facts
from streams.aggregates.lives import Mark
from streams.aggregates.summing import summed, time_bin


def run_lengths(facts: Facts) -> Chunk | None:
    return _histogram(RUN_LENGTHS, facts.rows, facts.marked(Mark.TIMED_END), "length_us")


def state_times(facts: Facts) -> Chunk | None:
    return _histogram(STATE_TIMES, facts.rows, facts.marked(Mark.LEAVES_STATE), "state_us")


def _histogram(aggregate: Aggregate, rows: np.ndarray, mask: np.ndarray, duration: str) -> Chunk | None:
    if not len(chosen := mask.nonzero()[0]):
        return None
    duration_us = rows[duration][chosen]
    keys = {name: rows[name][chosen] for name in aggregate.keys if name != "bin"}
    return summed(aggregate, keys | {"bin": time_bin(duration_us), "count": 1, "seconds": duration_us / SECOND_US})
