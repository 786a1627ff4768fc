"""Fills rows of features from what is known at one moment."""

import math

import numpy as np

from streams.compiled import inner
from streams.layout import ENDED, Row
from streams.tally import JOB_PACE, RUN_PACE, read_history, seconds_since, share


@inner
def _ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else math.nan


@inner
def _code(plus_one: int) -> float:
    return plus_one - 1 if plus_one else math.nan


@inner
def describe_run(task: Row, job: Row, groups: np.ndarray, now_us: int, row: Row) -> None:
    """Fills a RUN row, but for its usage part. A job with no program stands in for it."""
    owner, program = groups[job.family], groups[job.program]
    retry = task.retry
    read_history(job.runs, now_us, RUN_PACE, retry, row.job)
    read_history(program.runs if job.program else job.runs, now_us, RUN_PACE, retry, row.program)
    read_history(owner.runs, now_us, RUN_PACE, retry, row.owner)
    row.tier = _code(job.tier)
    row.scheduling_class = _code(job.scheduling_class)
    row.cpu_request = _ratio(task.cpu_request, owner.usual_cpu)
    row.memory_request = _ratio(task.memory_request, owner.usual_memory)
    row.retry, row.inherited = retry, retry and task.inherited
    row.starts = task.starts
    row.failures = task.failures
    row.streak = task.streak
    row.evictions = task.evictions
    row.last_outcome = task.outcome
    row.last_length_s = task.last_length_s if task.last_length_s else math.nan
    row.length_change = task.length_change if task.length_change else math.nan
    row.since_failure_s = seconds_since(task.failed_us, now_us)
    row.last_memory = task.prior_memory if task.prior_memory else math.nan
    row.wait_s = task.wait_s
    row.same_machine = task.same_machine
    row.age_s = seconds_since(task.start_us, now_us) if task.length_known else math.nan
    row.age_over_failed = _ratio(row.age_s, job.runs.failed_length_s)
    row.age_over_finished = _ratio(row.age_s, job.runs.finished_length_s)
    row.job_age_s = seconds_since(job.first_us, now_us)
    row.job_tasks = job.tasks
    row.job_failed_tasks = _ratio(job.failed_tasks, job.tasks)
    row.job_worst_streak = job.worst_streak
    row.job_retries = max(job.runs.retry_ends - job.runs.retry_evictions, 0)
    row.job_retry_share = share(job.runs.retry_failures, row.job_retries)
    row.job_ended = job.status == ENDED
    row.program_job_share = share(program.jobs.failures, program.jobs.ends)
    row.owner_job_share = share(owner.jobs.failures, owner.jobs.ends)


@inner
def describe_job(job: Row, groups: np.ndarray, now_us: int, row: Row) -> None:
    """Fills a JOB row. Where the job has no name or no program, their history is empty."""
    retry = groups[job.program].jobs.streak > 0
    read_history(groups[job.namesakes].jobs, now_us, JOB_PACE, retry, row.name)
    read_history(groups[job.program].jobs, now_us, JOB_PACE, retry, row.program)
    read_history(groups[job.family].jobs, now_us, JOB_PACE, retry, row.owner)
    row.tier = _code(job.tier)
    row.scheduling_class = _code(job.scheduling_class)
    row.wait_s = seconds_since(job.submitted_us, now_us)
    row.starts = job.starts
