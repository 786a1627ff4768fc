"""Rows of features, as `streams/describe.py` fills them, in the layouts of `models/features.py`."""

from math import nan
from struct import Struct as Packing

from bench.peers.state import ENDED, Family, Group, Job, Task
from bench.peers.tally import share
from models import features
from records.schema import SECOND_US

_pack_run = Packing(f"{features.names(features.RUN).index('job.ended')}f").pack
_pack_job = Packing(f"{features.names(features.JOB).index('name.ended')}f").pack
_NO_USAGE = Packing("f").pack(nan) * len(features.USAGE)


def describe_run(task: Task, job: Job, owner: Group, program: Group | None, now_us: int) -> bytes:
    retry, runs = task.retry, job.runs
    of_job = runs.history(now_us, retry)
    of_program = program.runs.history(now_us, retry) if program else of_job
    age_s = (now_us - task.start_us) / SECOND_US if task.length_known else nan
    retries = runs.retry_ends - runs.retry_evictions
    own = _pack_run(
        nan if job.tier is None else job.tier,
        nan if job.scheduling_class is None else job.scheduling_class,
        task.cpu_request / (owner.usual_cpu or nan),
        task.memory_request / (owner.usual_memory or nan),
        task.starts,
        task.failures,
        task.streak,
        task.evictions,
        task.outcome,
        task.last_length_s or nan,
        task.length_change or nan,
        (now_us - task.failed_us) / SECOND_US if task.failed_us else nan,
        task.wait_s,
        task.same_machine,
        age_s,
        age_s / (runs.failed_length_s or nan),
        age_s / (runs.finished_length_s or nan),
        (now_us - job.first_us) / SECOND_US if job.first_us else nan,
        job.tasks,
        job.failed_tasks / job.tasks,
        job.worst_streak,
        job.status == ENDED,
        share(program.jobs.failures, program.jobs.ends) if program else nan,
        share(owner.jobs.failures, owner.jobs.ends),
        retry,
        retry and task.inherited,
        retries if retries > 0 else 0,
        share(runs.retry_failures, retries),
        task.prior_memory or nan,
    )
    return b"".join((own, of_job, of_program, owner.runs.history(now_us, retry), _NO_USAGE))


def describe_job(job: Job, family: Family, now_us: int) -> bytes:
    program = family.programs[job.program] if job.program else Group()
    namesakes = family.namesakes[job.name] if job.name else Group()
    own = _pack_job(
        nan if job.tier is None else job.tier,
        nan if job.scheduling_class is None else job.scheduling_class,
        (now_us - job.submitted_us) / SECOND_US if job.submitted_us else nan,
        job.starts,
    )
    retry = program.jobs.streak > 0
    return own + b"".join(group.jobs.history(now_us, retry) for group in (namesakes, program, family.owner))
