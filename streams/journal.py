"""What the first pass over a frame leaves for the models and for the second pass."""

from typing import NamedTuple

import numpy as np

from models import features
from models.scaling import HISTORY_WINDOWS
from records.codes import Kind
from records.schema import MEASURES
from streams.compiled import inner
from streams.describe import describe_run
from streams.layout import Row, f4, flag, i1, i4, i8, layout
from streams.texts import mix

START, STALE_START, RESCORE, WINDOW, REPEAT, PRIOR_REPEAT, END, JOB_START, JOB_END, HEIR = range(10)
"""The kinds of moment. A repeat is a window that takes the last risk of the task's run, or of the run before it.
An heir is a new task that replaces another.
"""

MOMENT = layout(
    kind=i1,
    record=i4,
    task=i4,
    job=i4,
    time_us=i8,
    run=i8,
    opens=flag,  # a window that shows a run whose start was not seen
    quiet=flag,  # it must raise no alert
    described=flag,  # it has a row of features, the next in their order
    subject=i8,
    weight=f4,  # above 0 if it is an example
    # What the second pass needs to know, as it was at this moment:
    tier=i1,
    owner_name=i8,
    owner_hash=i8,
    failures=i4,
    failed=flag,
    final=flag,  # the job has finished or was killed; after another end it may start again
    corroborated=flag,  # a high risk would be worth an alert
    owner_streak=i4,  # how many of the owner's latest jobs failed in a row, if that speaks for this job
    program_streak=i4,
    mass_failures=f4,  # the job's recent failures, if nearly all its runs fail and are restarted
    loop_failures=i4,
    loop_seconds=f4,
    length_s=f4,
    gap_us=i8,  # between the task's last two failures
    cpu_request=f4,
    memory_request=f4,
    # From the models, or for a repeat from the second pass:
    risk=f4,
    verdict=i1,
    killer=flag,
    minutes_left=f4,
    memory_share=f4,
)

OUTPUT = layout(run=i8, last_window=i8, memory_ratio=f4)
SEEN = layout(record=i4, moment=i4, run_windows=i4, count=i4, follows=i4, limit=f4, weight=f4)
"""A window, beside the history that ends with it."""

MEETING = layout(record=i4, event=i8, usage=i8, time_us=i8)
LABEL = layout(subject=i8, labelled_us=i8, label=i1)
COUNTS = layout(**dict.fromkeys(("moments", "runs", "jobs", "windows", "meetings", "labels", "events"), i8))


class Journal(NamedTuple):
    """The state's arrays, and room for what is written. `counts[0]` says how much of each is filled."""

    tasks: np.ndarray
    series: np.ndarray
    jobs: np.ndarray
    groups: np.ndarray
    events: np.ndarray
    inputs: np.ndarray
    outputs: np.ndarray
    counts: np.ndarray
    moments: np.ndarray
    run_features: np.ndarray
    job_features: np.ndarray
    windows: np.ndarray
    histories: np.ndarray
    meetings: np.ndarray
    labels: np.ndarray


def blank_pages(inputs: np.ndarray, moments: int, events: int) -> dict[str, np.ndarray]:
    """Returns the parts of a journal that are written, with room for these inputs and so many moments."""
    windows, jobs = (np.count_nonzero(inputs["kind"] == kind) for kind in (Kind.USAGE, Kind.JOB))
    counts = np.zeros(1, COUNTS)
    counts["events"] = events
    return {
        "counts": counts,
        "moments": np.zeros(moments, MOMENT),
        "run_features": np.empty(moments, features.RUN),
        "job_features": np.empty(jobs, features.JOB),
        "windows": np.zeros(windows, SEEN),
        "histories": np.empty((windows, HISTORY_WINDOWS, len(MEASURES)), np.float32),
        "meetings": np.empty(len(inputs) + (events if windows else 0), MEETING),
        "labels": np.empty(len(inputs), LABEL),
    }


@inner
def note(journal: Journal, kind: int, position: int, slot: int, now_us: int) -> Row:
    """Appends a moment that the record at `position` brought about, for the task in `slot` or for the job."""
    counts, record, task = journal.counts[0], journal.inputs[position], journal.tasks[slot]
    moment, job = journal.moments[counts.moments], journal.jobs[record.job]
    counts.moments += 1
    moment.kind, moment.record, moment.task, moment.job, moment.time_us = kind, position, slot, record.job, now_us
    moment.quiet = job.alloc_set or record.time_us > now_us
    moment.tier, moment.owner_name, moment.owner_hash = job.tier, job.owner_name, job.owner_hash
    moment.run, moment.failures = task.run, task.failures
    moment.cpu_request, moment.memory_request = task.cpu_request, task.memory_request
    moment.risk, moment.minutes_left = np.nan, np.inf
    # A job's only task shares its fate. A program whose last job did not fail is no part of its owner's trouble.
    streak = journal.groups[job.program].jobs.streak
    if streak >= 0 and (kind == JOB_START or (kind == START and job.tasks == 1)):
        moment.owner_streak, moment.program_streak = max(journal.groups[job.family].jobs.streak, 0), streak
    return moment


@inner
def weight_of(key: int, salt: int, chance: float) -> float:
    """Draws lots by hash. Returns one over the chance for what is drawn, and 0 for the rest."""
    return 1 / min(chance, 1.0) if (mix(key, salt) >> 8 & 0xFFFFFF) < chance * 0x1000000 else 0.0


@inner
def subject_of(row: Row) -> int:
    """Names the latest run of a task or a job."""
    return mix(mix(row.key, row.start_us), row.starts)


@inner
def is_current(moment: Row) -> bool:
    """Whether the moment is of its task's latest run."""
    return moment.kind != STALE_START and moment.kind != PRIOR_REPEAT


@inner
def ask_risk(journal: Journal, moment: Row, chance: float) -> None:
    """Describes the moment's run for the models, and makes an example of it with the given chance."""
    counts, task, job = journal.counts[0], journal.tasks[moment.task], journal.jobs[moment.job]
    describe_run(task, job, journal.groups, moment.time_us, journal.run_features[counts.runs])
    counts.runs += 1
    moment.described = True
    task.scored |= is_current(moment)
    # One failure is no pattern, and one task's own restarts are a matter for crash_loop.
    alone = task.retry and job.failed_tasks < 3
    moment.corroborated = journal.groups[job.family].runs.failures > 1 and not alone
    if not moment.quiet and moment.time_us > task.example_us:
        moment.subject = subject_of(task)
        moment.weight = weight_of(moment.subject, moment.time_us, chance)
        if moment.weight:
            task.example_us = moment.time_us


@inner
def label(journal: Journal, row: Row, now_us: int, outcome: int) -> None:
    counts = journal.counts[0]
    entry = journal.labels[counts.labels]
    counts.labels += 1
    entry.subject, entry.labelled_us, entry.label = subject_of(row), now_us, outcome
