"""Totals that are kept current as the stream runs. Each is a function that says what one frame's facts add to it."""

from collections.abc import Callable

from storage import aggregate_tables as stored
from storage.totals import Chunk, Totals
from streams.aggregates import (
    daily,
    durations,
    ends,
    events,
    jobs,
    killers,
    last_usage,
    machines,
    moments,
    resources,
    restarts,
    sizing,
    verdicts,
)
from streams.aggregates.facts import Facts, observe
from streams.aggregates.memory import Memory

__all__ = ["AGGREGATES", "Facts", "Memory", "observe", "totals"]

AGGREGATES: dict[stored.Aggregate, Callable[[Facts], Chunk | None]] = {
    stored.EVENTS: events.events,
    stored.JOB_TASKS: jobs.job_tasks,
    stored.JOB_RUNS: jobs.job_runs,
    stored.RUN_ENDS: ends.run_ends,
    stored.RUN_LENGTHS: durations.run_lengths,
    stored.STATE_TIMES: durations.state_times,
    stored.REQUESTED: resources.requested,
    stored.CONSUMED: resources.consumed,
    stored.SIDES_USED: daily.sides_used,
    stored.MACHINE_SHARES: daily.machine_shares,
    stored.VERDICTS: verdicts.verdicts,
    stored.MOMENTS: moments.moments,
    stored.LAST_MEMORY: last_usage.last_memory,
    stored.LAST_USAGE: last_usage.last_usage,
    stored.MACHINE_RUNS: machines.machine_runs,
    stored.MACHINE_VICTIMS: machines.machine_victims,
    stored.TASK_FAILURES: killers.task_failures,
    stored.KILLER_USAGE: killers.killer_usage,
    stored.RESTARTS: restarts.restarts,
    stored.RESTART_ENDS: restarts.restart_ends,
    stored.JOB_HOURS: sizing.job_hours,
}


def totals(facts: Facts) -> Totals:
    """Leaves out the aggregates that gain nothing."""
    if not len(facts.rows) and not len(facts.abandoned):
        return {}
    return {aggregate: chunk for aggregate, count in AGGREGATES.items() if (chunk := count(facts))}
