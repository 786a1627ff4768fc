"""Alibaba's batch work. A row holds a whole run, and is taken apart so that nothing of it shows before its time."""

import pyarrow as pa
import pyarrow.compute as pc

from records.codes import ENDS, EventType, Kind, Tier
from records.schema import AFTER_TRACE_US
from replay.formats.alibaba import Queries, Timeline, worded
from replay.formats.layout import Values
from replay.formats.staging import Stage

STATUS = worded(
    {
        **dict.fromkeys(("Ready", "Waiting"), EventType.SUBMIT),
        "Running": EventType.SCHEDULE,
        "Terminated": EventType.FINISH,
        "Failed": EventType.FAIL,
        "Cancelled": EventType.KILL,
        **dict.fromkeys(("Interrupted", "Interupted"), EventType.EVICT),
    }
)

_OFFLINE = f"{Tier.BATCH:d} AS tier, 0 AS scheduling_class"
_STARTED = f"status <> {EventType.SUBMIT:d}"
_ENDED = f"status IN {tuple(map(int, ENDS))}"


def _ended(values: Values) -> pa.Array:
    return pc.is_in(values["status"], pa.array(ENDS, pa.int8()))


def _has_no_time(values: Values) -> pa.Array:
    endless = pc.and_(_ended(values), pc.equal(values["end_us"].fill_null(0), 0))
    return pc.and_(pc.equal(values["at_us"], 0), pc.or_(endless, pc.equal(values["status"], EventType.SUBMIT)))


def _is_backwards(values: Values) -> pa.Array:
    end_us = values["end_us"]
    return pc.and_(pc.and_(_ended(values), pc.not_equal(end_us, 0)), pc.less(end_us, values["at_us"]))


CHECKS = {"it has no time: neither a start nor an end": _has_no_time, "it ends before it starts": _is_backwards}
INSTANCE_CHECKS = CHECKS | {
    "it names neither a job nor a machine": lambda values: pc.and_(values["job"].is_null(), values["machine"].is_null())
}


def batch(stage: Stage, timeline: Timeline, task_type: str, instance: str) -> Queries:
    """Runs are the rows of `batch_instance` or, in a trace that has none, those of `batch_task`.

    `task_type` and `instance` are the SQL for two columns that only one year has.
    """
    for _ in stage.in_shares("job", "batch_task", "batch_instance"):
        if stage.rows["batch_instance"]:
            stage.duck.execute(f"CREATE OR REPLACE TABLE runs AS {_instances(task_type, instance)}")
            yield Kind.TASK, _events(timeline, "runs", submitted=f"NOT {_STARTED}", known="machine, try_number,")
            yield Kind.USAGE, _usage(timeline)
            yield Kind.JOB, _created(timeline)
        else:
            tasks = f"(SELECT *, {task_type} AS kind_of_task FROM batch_task)"
            yield Kind.TASK, _events(timeline, tasks, submitted="true", known="")
        yield Kind.JOB, _jobs(timeline)


def _instances(task_type: str, instance: str) -> str:
    """Instances that have no name are numbered within their task, in the order of their starts.

    One that ends within the second of its start would have its usage go ahead of that start, so it gets a microsecond.
    """
    return f"""
        SELECT i.* REPLACE (
                coalesce(i.job, 'batch@' || machine) AS job,
                concat_ws('/', i.task, coalesce({instance}, (row_number() OVER (
                    PARTITION BY coalesce(i.job, 'batch@' || machine), i.task ORDER BY at_us, ordinal))::TEXT)) AS task,
                end_us + (measured AND end_us = at_us)::INTEGER AS end_us),
            cpu_request, memory_request, instances
        FROM (
            SELECT *, {task_type} AS kind_of_task, coalesce(
                {_STARTED} AND end_us > 0 AND end_us >= at_us
                AND coalesce(cpu_avg, cpu_peak, memory_avg, memory_peak) IS NOT NULL, false) AS measured
            FROM batch_instance) i
        LEFT JOIN (
            SELECT job, task, arg_min(COLUMNS('cpu_request|memory_request|instances'), ordinal)
            FROM batch_task GROUP BY ALL) t(job, task, instances, cpu_request, memory_request) USING (job, task)"""


def _end(timeline: Timeline) -> str:
    """An end of 0 lies outside the trace: the outcome is kept, at a time that no record follows."""
    return f"if(coalesce(end_us, 0) = 0, {AFTER_TRACE_US}, {timeline.zero_us} + greatest(end_us, 0))"


def _events(timeline: Timeline, runs: str, submitted: str, known: str) -> str:
    facts = f"job, task, {known} cpu_request, memory_request, instances, kind_of_task AS task_type, {_OFFLINE}"
    start = timeline.event("at_us")
    return f"""
        SELECT {start}, {EventType.SUBMIT:d} AS type, {facts} FROM {runs} WHERE {submitted}
        UNION ALL SELECT {start}, {EventType.SCHEDULE:d}, {facts} FROM {runs} WHERE {_STARTED}
        UNION ALL SELECT {_end(timeline)}, coalesce(end_us < 0, false), status, {facts} FROM {runs} WHERE {_ENDED}"""


def _usage(timeline: Timeline) -> str:
    """A run's one window is known at its end, and failed runs have none: it gives the outcome away."""
    return f"""
        SELECT *, {timeline.zero_us} + at_us AS start_us, {timeline.zero_us} + end_us AS time_us, true AS cut_short
        FROM runs WHERE measured"""


def _created(timeline: Timeline) -> str:
    """Beside its instances a task is no run of its own, and is noted on its job."""
    return f"""
        SELECT {timeline.event("at_us")}, {EventType.UPDATE_RUNNING:d} AS type, job, {_OFFLINE},
            concat('task ', task, ' is created, with ' || instances || ' instances') AS reason
        FROM batch_task"""


def _jobs(timeline: Timeline) -> str:
    """A job starts with its first run, and ends when all of its tasks have. Instances do not tell: they are retried."""
    rows = "SELECT job, at_us, status FROM batch_task UNION ALL SELECT job, at_us, status FROM batch_instance"
    first = f"SELECT job, {timeline.event('min(at_us)')}"
    return f"""
        SELECT *, {_OFFLINE} FROM (
            {first}, {EventType.SUBMIT:d} AS type FROM ({rows}) WHERE job IS NOT NULL GROUP BY job
            UNION ALL {first}, {EventType.SCHEDULE:d} FROM ({rows}) WHERE job IS NOT NULL AND {_STARTED} GROUP BY job
            UNION ALL SELECT job, max({_end(timeline)}), max(coalesce(end_us, 0)) < 0,
                CASE WHEN bool_or(status = {EventType.FAIL:d}) THEN {EventType.FAIL:d}
                    WHEN bool_and(status = {EventType.FINISH:d}) THEN {EventType.FINISH:d} ELSE {EventType.KILL:d} END
            FROM batch_task GROUP BY job HAVING bool_and({_ENDED}))"""
