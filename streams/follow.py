"""The first pass over a frame: record by record, bring tasks and jobs up to date and note what is to be scored."""

import math

import numpy as np

from records.codes import EventType, Kind
from records.schema import AFTER_TRACE_US
from streams import join, runs
from streams.compiled import inner, kernel, variable
from streams.describe import describe_job
from streams.journal import HEIR, JOB_END, JOB_START, Journal, blank_pages, label, note, subject_of, weight_of
from streams.layout import ENDED, RUNNING, UNSEEN, Row
from streams.state import State
from streams.tally import JOB_PACE, count_end, count_start, is_end, seconds_since


def follow(state: State, inputs: np.ndarray, outputs: np.ndarray) -> Journal:
    """Takes in as many inputs as one journal has room for, at least one. Returns it, cut to what it holds."""
    state.reserve_events(len(inputs))
    room = 2 * len(inputs) + 1 + int(state.jobs.rows["runs"]["running"][inputs["job"]].max())
    pools = (state.tasks.rows, state.series.rows, state.jobs.rows, state.groups.rows)
    journal = Journal(*pools, state.events, inputs, outputs, **blank_pages(inputs, room, state.event_count))
    taken = _follow(journal)
    counts = journal.counts[0]
    state.event_count = int(counts["events"])
    return journal._replace(
        inputs=inputs[:taken],
        moments=journal.moments[: counts["moments"]],
        run_features=journal.run_features[: counts["runs"]],
        job_features=journal.job_features[: counts["jobs"]],
        windows=journal.windows[: counts["windows"]],
        histories=journal.histories[: counts["windows"]],
        meetings=journal.meetings[: counts["meetings"]],
        labels=journal.labels[: counts["labels"]],
    )


@kernel
def _follow(journal: Journal) -> int:
    for position in range(len(journal.inputs)):
        record = journal.inputs[position]
        if not record.job:
            continue
        job = journal.jobs[record.job]
        if journal.counts[0].moments + 2 + job.runs.running > len(journal.moments):
            return position
        now_us = _learn_job(journal.groups, job, record)
        if record.kind == Kind.JOB:
            _job_event(journal, position, now_us)
        elif record.task:
            _task_record(journal, position, now_us)
    return len(journal.inputs)


@inner
def _learn_job(groups: np.ndarray, job: Row, record: Row) -> int:
    """Notes what the record says of its job. Returns the family's time, which late records do not turn back."""
    job.family = job.family or record.family
    owner = groups[job.family]
    if record.time_us < AFTER_TRACE_US:
        owner.last_us = max(owner.last_us, record.time_us)
    if not job.last_us and not record.before_trace:
        job.first_us = owner.last_us
    job.last_us = owner.last_us
    if record.alloc_set and not job.runs.running and job.status != RUNNING:
        job.alloc_set = True
    if record.program and not job.program:
        job.program = record.program
        _count_running(groups[job.program], job)
    if record.namesakes and not job.namesakes:
        job.namesakes = record.namesakes
        _count_running(groups[job.namesakes], job)
    if not job.owner_hash:
        job.owner_hash, job.owner_name = record.owner_hash, record.owner_name
    job.tier = record.tier or job.tier
    job.scheduling_class = record.scheduling_class or job.scheduling_class
    groups[job.program].last_us = groups[job.namesakes].last_us = owner.last_us
    return owner.last_us


@inner
def _count_running(group: Row, job: Row) -> None:
    if not job.alloc_set:
        group.runs.running += job.runs.running
        group.jobs.running += job.status == RUNNING


@inner
def _task_record(journal: Journal, position: int, now_us: int) -> None:
    record = journal.inputs[position]
    task = journal.tasks[record.task]
    if not task.job:
        earlier = journal.tasks[record.replaces]
        if earlier.job:
            runs.inherit(task, earlier)
            note(journal, variable(HEIR), position, record.task, now_us)
        else:
            journal.jobs[record.job].tasks += 1
        task.job = record.job
    if record.time_us >= task.event_us:
        task.cpu_request = record.cpu_request or task.cpu_request
        task.memory_request = record.memory_request or task.memory_request
        task.memory_limit = record.memory_limit or task.memory_limit
    if record.kind == Kind.USAGE:
        join.window(journal, position, now_us)
    else:
        if record.type == EventType.SCHEDULE:
            runs.start(journal, position, now_us)
        elif is_end(record.type):
            runs.end(journal, position, now_us)
        join.log_event(journal, position, now_us)
    task.last_us = now_us


@inner
def _job_event(journal: Journal, position: int, now_us: int) -> None:
    record = journal.inputs[position]
    job = journal.jobs[record.job]
    stale = record.time_us < job.event_us
    if record.type == EventType.SCHEDULE:
        _start_job(journal, position, now_us, stale)
    elif is_end(record.type) and not stale:
        _end_job(journal, position, now_us)
    elif record.type == EventType.SUBMIT and not stale and not record.before_trace:
        job.submitted_us = min(record.time_us, now_us)
        if job.status == ENDED:  # its end was not final after all, so it can raise alerts again
            note(journal, variable(JOB_END), position, record.task, now_us).final = False


@inner
def _start_job(journal: Journal, position: int, now_us: int, stale: bool) -> None:
    record, counts, groups = journal.inputs[position], journal.counts[0], journal.groups
    job = journal.jobs[record.job]
    journal.outputs[position].run = record.seq
    moment = note(journal, variable(JOB_START), position, record.task, now_us)
    describe_job(job, groups, now_us, journal.job_features[counts.jobs])
    counts.jobs += 1
    if stale:
        moment.quiet = True
        return
    if job.sampled:
        label(journal, job, now_us, variable(runs.SUPERSEDED))
    for slot in (job.family, job.program, job.namesakes):
        if slot and not job.alloc_set:
            count_start(groups[slot].jobs, now_us, JOB_PACE)
            groups[slot].jobs.running += job.status != RUNNING
    job.status, job.run, job.event_us = RUNNING, record.seq, min(record.time_us, now_us)
    job.start_us, job.length_known = job.event_us, not record.before_trace
    job.retry = groups[job.program].jobs.streak > 0
    job.starts += 1
    if not moment.quiet and not record.before_trace:
        # Long streaks of one outcome teach little.
        sameness = min(abs(groups[job.family].jobs.streak) / 10, abs(groups[job.program or job.family].jobs.streak) / 2)
        moment.subject = subject_of(job)
        moment.weight = weight_of(moment.subject, now_us, runs.example_chance(sameness))
    job.sampled = moment.weight > 0


@inner
def _end_job(journal: Journal, position: int, now_us: int) -> None:
    record, groups = journal.inputs[position], journal.groups
    job = journal.jobs[record.job]
    was_running, in_trace = job.status == RUNNING, record.time_us <= now_us
    if was_running:
        journal.outputs[position].run = job.run
    if job.sampled and in_trace:
        label(journal, job, now_us, variable(record.type))
    length_s = seconds_since(job.start_us, record.time_us) if was_running and job.length_known else math.nan
    for slot in (job.family, job.program, job.namesakes):
        if slot and not job.alloc_set:
            groups[slot].jobs.running -= was_running
            if in_trace and (was_running or job.status == UNSEEN):
                count_end(groups[slot].jobs, now_us, JOB_PACE, record.type, length_s, job.retry)
    job.status, job.sampled, job.event_us = ENDED, False, min(record.time_us, now_us)
    moment = note(journal, variable(JOB_END), position, record.task, now_us)
    moment.final = record.type in (EventType.FINISH.value, EventType.KILL.value)
