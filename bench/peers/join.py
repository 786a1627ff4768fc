"""The join, one record at a time: what `streams/follow.py`, `runs.py` and `join.py` give for records that are in order.

It takes for granted what the benchmark's topic offers: none late, none repeated, ids as text and times as numbers.
"""

from math import inf, nan
from operator import attrgetter
from struct import Struct as Packing

from msgspec import Struct

from bench.peers.describe import describe_job, describe_run
from bench.peers.state import ENDED, RUNNING, UNSEEN, Family, Group, Job, Task
from bench.peers.tally import EVICT, FAILURES, FINISH, KILL, blend
from models.scaling import HISTORY_WINDOWS
from records.codes import ENDS, EventType, Tier
from records.public import JobEvent, MachineEvent, PublicRecord, TaskEvent, Usage
from records.schema import DAY_US, HOUR_US, MEASURES, MINUTE_US, SECOND_US

CODES = {"type": {code.name.lower(): code.value for code in EventType}, "tier": {t.name.lower(): t.value for t in Tier}}
STRAGGLE_US = 5 * MINUTE_US

_TYPES, _TIERS = CODES["type"], CODES["tier"]
_SUBMIT, _SCHEDULE, _ENDS = EventType.SUBMIT.value, EventType.SCHEDULE.value, {code.value for code in ENDS}
_measures, _WINDOW = attrgetter(*MEASURES), Packing(f"{len(MEASURES)}f")
_NO_WINDOWS = _WINDOW.pack(*[nan] * len(MEASURES)) * HISTORY_WINDOWS


class Joined(Struct, gc=False):
    """A record with what is stored beside it, and what the models need of that moment."""

    record: PublicRecord
    seq: int
    time_us: int
    start_us: int | None = None
    run: int | None = None
    last_window: int | None = None
    memory_ratio: float | None = None
    met: tuple[int, ...] = ()
    risk: float | None = None
    knn_outcome: int | None = None
    features: bytes = b""
    state: Task | None = None
    """That of its task, for starts and windows, which have a risk."""
    streaks: tuple[int, int] | None = None
    """How many jobs of its owner and of its program failed in a row, if some did and that speaks for this start."""
    opens: bool = False
    prior: bool = False
    telling: bool = False
    windows: bytes = b""
    run_windows: int = 0
    limit: float = nan
    cpu_request: float = 0.0


def follow(record: PublicRecord, seq: int, family: Family) -> Joined:
    now_us, kind = round(record.time * SECOND_US), type(record)
    joined = Joined(record, seq, now_us)
    if kind is MachineEvent:
        return joined
    job = family.jobs[record.job]
    # What the step frees on the hour is here forgotten when it is next read.
    if job.status == ENDED and not job.runs.running and job.last_us <= now_us - now_us % HOUR_US - HOUR_US:
        job = family.jobs[record.job] = Job(job.life + 1)
    if not job.last_us and (kind is Usage or not record.before_trace):
        job.first_us = now_us
    job.last_us = now_us
    if kind is not Usage:
        _learn_job(job, record, family)
    if kind is JobEvent:
        _job_event(joined, job, family)
        return joined
    task = family.tasks[record.job, record.task]
    if task.life != job.life or (task.status == ENDED and _is_forgotten(task, now_us)):
        if task.last_us:
            task = family.tasks[record.job, record.task] = Task()
        task.life = job.life
        job.tasks += 1
    program = family.programs[job.program] if job.program else None
    (_window if kind is Usage else _task_event)(joined, task, job, family.owner, program)
    task.last_us = now_us
    return joined


def _is_forgotten(task: Task, now_us: int) -> bool:
    kept_us = DAY_US if task.streak else HOUR_US
    return task.last_us <= now_us - now_us % HOUR_US - kept_us and task.outcome in (FINISH, KILL)


def _learn_job(job: Job, record: TaskEvent | JobEvent, family: Family) -> None:
    if record.program and not job.program:
        job.program = record.program
        family.programs[job.program].runs.add_running(job.runs.running)
        family.programs[job.program].jobs.add_running(job.status == RUNNING)
    if record.tier:
        job.tier = _TIERS[record.tier]
    if record.scheduling_class is not None:
        job.scheduling_class = record.scheduling_class


def _job_event(joined: Joined, job: Job, family: Family) -> None:
    record, now_us, was_running = joined.record, joined.time_us, job.status == RUNNING
    if record.job_name and not job.name:
        job.name = record.job_name
        family.namesakes[job.name].jobs.add_running(was_running)
    named = [loaded[name] for loaded, name in ((family.programs, job.program), (family.namesakes, job.name)) if name]
    code, tallies = _TYPES[record.type], [group.jobs for group in (family.owner, *named)]
    if code == _SCHEDULE:
        joined.features = describe_job(job, family, now_us)
        joined.streaks = _streaks(family.owner, family.programs[job.program] if job.program else None)
        for tally in tallies:
            tally.count_start(now_us)
            tally.add_running(not was_running)
        job.status, job.start_us, job.length_known = RUNNING, now_us, not record.before_trace
        job.retry = bool(job.program) and family.programs[job.program].jobs.streak > 0
        job.starts += 1
    elif code in _ENDS:
        length_s = (now_us - job.start_us) / SECOND_US if was_running and job.length_known else nan
        for tally in tallies if job.status != ENDED else ():
            tally.add_running(-was_running)
            tally.count_end(now_us, code, length_s, job.retry)
        job.status = ENDED
    elif code == _SUBMIT and not record.before_trace:
        job.submitted_us = now_us


def _task_event(joined: Joined, task: Task, job: Job, owner: Group, program: Group | None) -> None:
    record, now_us = joined.record, joined.time_us
    task.cpu_request = record.cpu_request or task.cpu_request
    task.memory_request = record.memory_request or task.memory_request
    if record.memory_limit is not None:
        task.memory_limit = record.memory_limit or inf
    code = _TYPES[record.type]
    if code == _SCHEDULE:
        _open_run(joined, task, job, owner, program, now_us)
        task.run, task.event_us, task.length_known, task.scored = joined.seq, now_us, not record.before_trace, True
        if task.last_us and task.length_known:
            task.wait_s = (now_us - task.last_us) / SECOND_US
        joined.run, joined.state, joined.features = joined.seq, task, describe_run(task, job, owner, program, now_us)
        if job.tasks == 1:
            joined.streaks = _streaks(owner, program)
        job.runs.count_start(now_us)
        owner.runs.count_start(now_us)
        if program:
            program.runs.count_start(now_us)
        if job.runs.starts <= 1:
            owner.usual_cpu = blend(owner.usual_cpu, task.cpu_request, 0.1)
            owner.usual_memory = blend(owner.usual_memory, task.memory_request, 0.1)
    elif code in _ENDS:
        _end_run(joined, task, job, owner, program, code)
    if record.machine:
        waiting = task.waiting
        waiting.append((joined.seq, now_us, record.machine, code in _ENDS))
        while len(waiting) > 2 and waiting[0][1] < now_us - HOUR_US:
            del waiting[0]


def _streaks(owner: Group, program: Group | None) -> tuple[int, int] | None:
    streaks = max(owner.jobs.streak, 0), program.jobs.streak if program else 0
    return streaks if streaks[1] >= 0 and any(streaks) else None


def _add_running(job: Job, owner: Group, program: Group | None, change: int) -> None:
    job.runs.add_running(change)
    owner.runs.add_running(change)
    if program:
        program.runs.add_running(change)


def _open_run(joined: Joined, task: Task, job: Job, owner: Group, program: Group | None, start_us: int) -> None:
    machine, joined.opens = joined.record.machine, True
    if task.status != RUNNING:
        task.status = RUNNING
        _add_running(job, owner, program, 1)
    task.prior_run, task.prior_machine, task.prior_memory = task.run, task.machine, task.memory
    task.prior_start_us, task.prior_end_us, task.prior_scored = task.start_us, task.end_us, task.scored
    task.same_machine = machine is not None and machine == task.machine
    task.machine, task.start_us, task.end_us, task.memory, task.wait_s = machine, start_us, 0, 0.0, nan
    task.run = task.last_window = None
    task.length_known = task.scored = False
    task.starts += 1


def _end_run(joined: Joined, task: Task, job: Job, owner: Group, program: Group | None, outcome: int) -> None:
    now_us, failed, length_s = joined.time_us, outcome in FAILURES, nan
    counts = task.status == RUNNING or failed or (task.status == UNSEEN and not task.last_us)
    if task.status == RUNNING:
        joined.run, task.end_us = task.run, now_us
        if now_us - task.window_end_us <= STRAGGLE_US:
            joined.last_window = task.last_window
        _add_running(job, owner, program, -1)
        if task.length_known:
            length_s = (now_us - task.start_us) / SECOND_US
    task.status, task.event_us, task.outcome = ENDED, now_us, outcome
    if not counts:
        return
    job.runs.count_end(now_us, outcome, length_s, task.retry)
    owner.runs.count_end(now_us, outcome, length_s, task.retry)
    if program:
        program.runs.count_end(now_us, outcome, length_s, task.retry)
    known_s = length_s if length_s > 0 else 0.0
    task.length_change = known_s / task.last_length_s if task.last_length_s else 0.0
    task.last_length_s = known_s
    task.retry = failed or (task.retry and outcome == EVICT and known_s < 3600)
    if failed:
        job.failed_tasks += not task.failures
        task.failures += 1
        task.streak += 1
        task.failed_us, task.inherited = now_us, length_s is nan
        job.worst_streak = max(job.worst_streak, task.streak)
    elif outcome == FINISH:
        task.streak = 0
    elif outcome == EVICT:
        task.evictions += 1


def _window(joined: Joined, task: Task, job: Job, owner: Group, program: Group | None) -> None:
    record, now_us = joined.record, joined.time_us
    joined.start_us = start_us = round(record.start * SECOND_US)
    moved = record.machine != task.machine and bool(record.machine and task.machine)
    prior = start_us < task.start_us and _is_prior(task, record.machine, moved, start_us, now_us)
    if not prior and (moved or task.status != RUNNING) and _is_unannounced(task, moved, start_us):
        _open_run(joined, task, job, owner, program, start_us)
        moved = False
    current = not prior and not moved
    joined.run = task.prior_run if prior else task.run if current else None
    if task.waiting:
        _meet(joined, task)

    average, assigned = record.memory_avg, record.memory_assigned or task.memory_request
    if assigned and average is not None:
        joined.memory_ratio = average / assigned
    joined.limit = limit = task.memory_limit or assigned or nan
    if current:
        task.last_window = joined.seq
        if limit > 0:
            task.memory = max(average or 0, record.memory_peak or 0) / limit
    measures = _measures(record)
    if None in measures:
        measures = [nan if value is None else value for value in measures]
    joined.windows = task.windows = (task.windows or _NO_WINDOWS)[_WINDOW.size :] + _WINDOW.pack(*measures)
    run_us = task.start_us if current else task.prior_start_us
    joined.run_windows = task.run_windows = task.run_windows + 1 if task.window_run_us == run_us else 1
    task.window_run_us, task.window_end_us = run_us, now_us

    joined.state, joined.prior, joined.cpu_request = task, prior, task.cpu_request
    joined.telling = current and task.status == RUNNING and not record.cut_short
    if joined.telling or not (task.prior_scored if prior else task.scored):
        joined.features = describe_run(task, job, owner, program, now_us)
        task.scored = task.scored or not prior


def _is_prior(task: Task, machine: str | None, moved: bool, start_us: int, end_us: int) -> bool:
    if not task.prior_start_us or (machine and task.prior_machine and machine != task.prior_machine):
        return False
    if moved:
        return end_us > task.prior_start_us
    overlap_us = min(end_us, task.prior_end_us or task.start_us) - max(start_us, task.prior_start_us)
    return overlap_us > max(end_us - task.start_us, 0)


def _is_unannounced(task: Task, moved: bool, start_us: int) -> bool:
    if task.status == RUNNING:
        return task.run is None and start_us > task.start_us
    return not task.event_us or start_us > task.event_us + (0 if moved else STRAGGLE_US)


def _meet(joined: Joined, task: Task) -> None:
    left, run = [], joined.run or 0
    for event in task.waiting:
        seq, time_us, machine, is_end = event
        inside = machine == joined.record.machine and joined.start_us <= time_us < joined.time_us
        if inside and not (is_end and run > seq):
            joined.met += (seq,)
        elif time_us > joined.start_us - STRAGGLE_US:
            left.append(event)
    task.waiting = left
