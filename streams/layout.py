"""The rows that the step keeps. Throughout, 0 means none: a slot, a time, a hash, a text.

So that 0 can mean none for them too, `seq` numbers, tiers and scheduling classes are kept plus one. The step goes
over a frame twice, first to follow the runs and then, once they are scored, to watch for trouble. The fields under
`watch` belong to the second pass. It must read no other, since those already hold the end of the frame.

Checkpoints hold these rows as they are, so a change to one needs a step in `streams/upgrades.py`.
"""

from typing import Any

import numpy as np

from models.scaling import HISTORY_WINDOWS
from records.schema import MEASURES

Row = Any
"""One element of a structured array, whose fields compiled code reads as attributes."""


def layout(**fields: Any) -> np.dtype:
    """Returns a structured type with the widest fields first, which keeps them aligned without padding."""
    types = [(name, np.dtype(kind)) for name, kind in fields.items()]
    return np.dtype(sorted(types, key=lambda field: -field[1].alignment), align=True)


i1, i4, i8, f4, f8, flag = np.int8, np.int32, np.int64, np.float32, np.float64, np.bool_

UNSEEN, RUNNING, ENDED = range(3)
"""The `status` of a task or a job."""

FAILURE_RISK, CRASH_LOOP, MEMORY_EXHAUSTION = range(3)
TROUBLES = ("failure_risk", "crash_loop", "memory_exhaustion")
URGENT_MINUTES = 15

TALLY = layout(
    faded_us=i8,
    started_us=i8,
    failed_us=i8,
    finished_us=i8,
    running=i4,
    streak=i4,
    recent_ends=f4,
    recent_failures=f4,
    starts=f4,
    ends=f4,
    failures=f4,
    finishes=f4,
    evictions=f4,
    last_outcome=i1,
    retry_ends=f4,
    retry_evictions=f4,
    retry_failures=f4,
    last_few=f4,
    last_many=f4,
    failed_length_s=f4,
    finished_length_s=f4,
)
"""Fading counts of how runs, or jobs, have ended."""

GROUP = layout(key=i8, last_us=i8, runs=TALLY, jobs=TALLY, usual_cpu=f4, usual_memory=f4)
"""The jobs of one family, or those among them that share a program or a name."""

WASTE = layout(spell=i4, until_us=i8, tasks=i4, failures=i4, seconds=f8, cpu_seconds=f8, memory_seconds=f8)
"""What the failures of a job's latest spell of trouble have cost. Spells are numbered from 1."""

JOB = layout(
    key=i8,
    name=i8,
    owner_name=i8,
    owner_hash=i8,
    name_hash=i8,
    family=i4,
    program=i4,
    namesakes=i4,
    tier=i1,
    scheduling_class=i1,
    alloc_set=flag,
    status=i1,
    sampled=flag,
    length_known=flag,
    retry=flag,  # its program's last job had failed when it started
    run=i8,
    starts=i4,
    first_us=i8,
    last_us=i8,
    event_us=i8,  # its latest start or end
    submitted_us=i8,
    start_us=i8,
    runs=TALLY,
    tasks=i4,
    failed_tasks=i4,
    worst_streak=i4,
    newest_running=i4,  # the head of the list of its running tasks
    burst_failures=i4,
    burst_retries=i4,
    rescore_at=i4,
    watch=layout(
        ended=flag,
        signalled=flag,
        at_risk=i4,
        leaking=i4,
        life=i4,  # how often it has ended for good; the marks of tasks from an earlier life do not count
        loop=WASTE,  # of the tasks that fail again and again
        burst=WASTE,  # of all that fail
        mass_until_us=i8,
        failures=i4,
        reason=i8,
        exit_code=f8,
    ),
)

TASK = layout(
    key=i8,
    name=i8,
    job=i4,
    series=i4,
    newer=i4,
    older=i4,
    newest_event=i4,  # in the log of events
    status=i1,
    scored=flag,
    prior_scored=flag,
    outcome=i1,  # of its latest end
    retry=flag,  # it failed, and since then has at most been evicted
    inherited=flag,  # the start of the run that failed was not seen
    same_machine=flag,
    length_known=flag,
    last_us=i8,
    event_us=i8,  # its latest start or end
    example_us=i8,  # the latest example taken from this run
    run=i8,
    machine=i4,
    start_us=i8,
    end_us=i8,
    last_window=i8,
    prior_run=i8,
    prior_machine=i4,
    prior_start_us=i8,
    prior_end_us=i8,
    cpu_request=f4,
    memory_request=f4,
    memory_limit=f4,
    starts=i4,
    failures=i4,
    evictions=i4,
    streak=i4,  # failures since it last finished
    failed_us=i8,
    loop_failures=i4,  # failures in a row that came close together
    loop_seconds=f4,
    wait_s=f4,
    memory=f4,  # the latest peak of this run, over its limit
    prior_memory=f4,
    last_length_s=f4,
    length_change=f4,
    watch=layout(
        risk_us=i8,
        risk=f4,
        prior_risk=f4,
        loop=i4,  # the last spell in which it was counted
        burst=i4,
        verdict=i1,
        prior_verdict=i1,
        at_risk=flag,
        leaking=flag,
        life=i4,
        nearly_full=flag,  # it is leaking, and has URGENT_MINUTES or less
        killer=flag,
    ),
)

SERIES = layout(
    key=i8,
    seq=i8,  # this and the next three describe the latest window
    start_us=i8,
    end_us=i8,
    machine=i4,
    task=i4,
    count=i4,
    follows=i4,  # bit n is set if the nth window from the latest began where the one before it ended, in one run
    run_start_us=i8,
    run_windows=i4,
    values=(f4, (HISTORY_WINDOWS - 1, len(MEASURES))),
)
"""The latest windows of a task that has usage, oldest first. With the next one they make a history."""

EVENT = layout(seq=i8, time_us=i8, reach_us=i8, machine=i4, task=i4, before=i4, is_end=flag, met=flag)
"""A recent event that waits for its window. No event of the task logged `before` it is later than `reach_us`."""
