"""Follows each task from start to end, and counts how its runs ended."""

import math

from records.codes import EventType
from records.schema import HOUR_US, MINUTE_US
from streams.compiled import inner, variable
from streams.journal import END, RESCORE, STALE_START, START, Journal, ask_risk, label, note
from streams.layout import ENDED, RUNNING, UNSEEN, Row
from streams.tally import RUN_PACE, blend, count_end, count_start, is_failure, seconds_since

LOOP_GAP_US = HOUR_US
"""Failures further apart than this are not one loop, nor one burst."""

LAST_WINDOW_US = 5 * MINUTE_US
"""A window that closed longer than this before its run's end is not the last: later ones are missing."""

RESCORES_PER_FAILURE = 100
SUPERSEDED = 0
"""The label of a run whose end was never seen."""


@inner
def example_chance(among: float) -> float:
    """The tasks of a large job are much alike, so that few of them are needed."""
    return (4 / max(among, 1.0)) ** 0.9


@inner
def _set_running(journal: Journal, slot: int, running: bool) -> None:
    """Adds the task to its job's list of running tasks, or takes it off."""
    tasks = journal.tasks
    task = tasks[slot]
    job = journal.jobs[task.job]
    if running:
        task.newer, task.older = 0, job.newest_running
        tasks[task.older].newer = job.newest_running = slot
    else:
        tasks[task.older].newer = task.newer
        if task.newer:
            tasks[task.newer].older = task.older
        else:
            job.newest_running = task.older
    task.status = RUNNING if running else ENDED
    change = 1 if running else -1
    job.runs.running += change
    if not job.alloc_set:
        journal.groups[job.family].runs.running += change
        journal.groups[job.program].runs.running += change if job.program else 0


@inner
def inherit(task: Row, earlier: Row) -> None:
    """Gives a new task the pattern of restarts of the one whose place it takes."""
    task.starts, task.failures, task.evictions = earlier.starts, earlier.failures, earlier.evictions
    task.outcome, task.retry, task.inherited = earlier.outcome, earlier.retry, earlier.inherited
    task.streak, task.failed_us, task.memory = earlier.streak, earlier.failed_us, earlier.memory
    task.loop_failures, task.loop_seconds = earlier.loop_failures, earlier.loop_seconds
    task.last_length_s, task.length_change = earlier.last_length_s, earlier.length_change


@inner
def open_run(journal: Journal, position: int, run: int, start_us: int, now_us: int) -> None:
    """Begins a run, which supersedes one that is still open. `run` is 0 if its start was not seen."""
    record = journal.inputs[position]
    task = journal.tasks[record.task]
    if task.status == RUNNING:
        if task.example_us:
            label(journal, task, now_us, variable(SUPERSEDED))
        task.end_us = 0
    else:
        _set_running(journal, record.task, True)
    task.prior_run, task.prior_machine = task.run, task.machine
    task.prior_start_us, task.prior_end_us = task.start_us, task.end_us
    task.prior_memory, task.memory = task.memory, 0.0
    task.same_machine = record.machine != 0 and record.machine == task.machine
    task.wait_s = seconds_since(task.last_us, start_us) if run and not record.before_trace else math.nan
    task.run, task.machine, task.start_us = run, record.machine, start_us
    task.end_us = task.last_window = task.example_us = 0
    task.length_known = run != 0 and not record.before_trace
    task.prior_scored, task.scored = task.scored, False
    task.starts += 1


@inner
def start(journal: Journal, position: int, now_us: int) -> None:
    record = journal.inputs[position]
    task, job = journal.tasks[record.task], journal.jobs[record.job]
    journal.outputs[position].run = record.seq
    if record.time_us < task.event_us:
        if record.time_us < task.start_us and record.time_us > task.prior_start_us:
            task.prior_run, task.prior_machine = record.seq, record.machine
            task.prior_start_us, task.prior_end_us, task.prior_scored = record.time_us, 0, False
        ask_risk(journal, note(journal, variable(STALE_START), position, record.task, now_us), 0.0)
        return
    task.event_us = min(record.time_us, now_us)
    open_run(journal, position, record.seq, task.event_us, now_us)
    # Retries after a failure are rare in most jobs, and are drawn from among themselves.
    among = job.runs.failures if task.retry else job.runs.starts
    job.burst_retries += task.retry
    ask_risk(journal, note(journal, variable(START), position, record.task, now_us), example_chance(among))
    count_start(job.runs, now_us, RUN_PACE)
    if not job.alloc_set:
        owner = journal.groups[job.family]
        count_start(owner.runs, now_us, RUN_PACE)
        if job.program:
            count_start(journal.groups[job.program].runs, now_us, RUN_PACE)
        if job.runs.starts <= 1:
            owner.usual_cpu = blend(owner.usual_cpu, task.cpu_request, 0.1)
            owner.usual_memory = blend(owner.usual_memory, task.memory_request, 0.1)


@inner
def end(journal: Journal, position: int, now_us: int) -> None:
    record, output = journal.inputs[position], journal.outputs[position]
    task = journal.tasks[record.task]
    prior_open = task.prior_run != 0 and task.prior_end_us == 0
    if record.time_us < task.event_us or (record.late and prior_open and record.time_us == task.start_us):
        if prior_open and task.prior_start_us <= record.time_us <= task.start_us:
            output.run, task.prior_end_us = task.prior_run, record.time_us
        _count(journal, record, now_us, math.nan)
        return
    was_running, was_pending = task.status == RUNNING, task.status != UNSEEN or task.last_us != 0
    length_s = math.nan
    task.event_us = min(record.time_us, now_us)
    if was_running:
        output.run, task.end_us = task.run, task.event_us
        if record.time_us - journal.series[task.series].end_us <= LAST_WINDOW_US:
            output.last_window = task.last_window
        _set_running(journal, record.task, False)
        if task.length_known:
            length_s = seconds_since(task.start_us, record.time_us)
    task.status = ENDED
    moment = note(journal, variable(END), position, record.task, now_us)
    if record.time_us > now_us:  # after the trace
        return
    if was_running and task.example_us:
        label(journal, task, now_us, variable(record.type))
    if was_running or not was_pending or is_failure(record.type):
        _count(journal, record, now_us, length_s)
        _remember(task, journal.jobs[record.job], record, length_s, moment)
    task.outcome = record.type
    if moment.failed:
        _rescore_siblings(journal, position, now_us)


@inner
def _count(journal: Journal, record: Row, now_us: int, length_s: float) -> None:
    task, job = journal.tasks[record.task], journal.jobs[record.job]
    retry = task.retry
    if is_failure(record.type):
        job.failed_tasks += task.failures == 0
        task.failures += 1
        if now_us - job.runs.failed_us > LOOP_GAP_US:
            job.burst_failures = job.burst_retries = job.rescore_at = 0
        job.burst_failures += 1
    task.evictions += record.type == EventType.EVICT
    count_end(job.runs, now_us, RUN_PACE, record.type, length_s, retry)
    if not job.alloc_set:
        count_end(journal.groups[job.family].runs, now_us, RUN_PACE, record.type, length_s, retry)
        if job.program:
            count_end(journal.groups[job.program].runs, now_us, RUN_PACE, record.type, length_s, retry)


@inner
def _remember(task: Row, job: Row, record: Row, length_s: float, moment: Row) -> None:
    """Updates the task's own pattern of restarts."""
    known_s = length_s if length_s > 0 else 0.0
    task.length_change = known_s / task.last_length_s if task.last_length_s else 0.0
    task.last_length_s = known_s
    task.retry = is_failure(record.type) or (task.retry and record.type == EventType.EVICT and known_s < 3600)
    if record.type == EventType.FINISH:
        task.streak = task.loop_failures = 0
    elif is_failure(record.type):
        moment.gap_us = record.time_us - task.failed_us
        if moment.gap_us > LOOP_GAP_US or not task.loop_failures:
            task.loop_failures, task.loop_seconds, moment.gap_us = 0, 0.0, 0
        task.failed_us, task.inherited = record.time_us, math.isnan(length_s)
        task.streak += 1
        task.loop_failures += 1
        task.loop_seconds += known_s
        job.worst_streak = max(job.worst_streak, task.streak)
        moment.failed, moment.failures, moment.length_s = True, task.failures, known_s
        moment.loop_failures, moment.loop_seconds = task.loop_failures, task.loop_seconds
        if job.runs.recent_failures >= 0.9 * job.runs.recent_ends and 2 * job.burst_retries >= job.burst_failures:
            moment.mass_failures = job.runs.recent_failures


@inner
def _rescore_siblings(journal: Journal, position: int, now_us: int) -> None:
    """Scores the job's running tasks again each time that its failures have doubled, which keeps the work linear."""
    job = journal.jobs[journal.inputs[position].job]
    if job.burst_failures < job.rescore_at or job.burst_failures * RESCORES_PER_FAILURE < job.runs.running:
        return
    job.rescore_at = 2 * job.burst_failures
    chance = example_chance(8.0 * job.runs.running)
    slot = job.newest_running
    while slot:
        ask_risk(journal, note(journal, variable(RESCORE), position, slot, now_us), chance)
        slot = journal.tasks[slot].older
