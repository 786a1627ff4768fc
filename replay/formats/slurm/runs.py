"""From sacct's rows to runs, and from runs to records. Files and the live collector both go this way.

A run is one allocation. A job that was requeued has several, which its Submit times tell apart. The tasks of an array,
and the components of a heterogeneous job, are the tasks of one job. Any other job has the one task 0.
"""

import duckdb

from records.codes import EventType, Kind, Tier
from records.schema import SECOND_US
from replay.formats.slurm.values import WAITING

SUBMITTED, STARTED, ENDED = 1, 2, 3
"""A record's `stage` in the life of its `subject`, which is a run or a job."""

_YIELDING = r"(^|[^a-z])(scaveng|preempt|standby|spot|killable|requeue)"
"""How sites name the QOS or partition of jobs that run only while others leave room."""

_HOUR_S = 3600

# In the hour that comes twice in autumn, a local time has an earlier and a later meaning.
_IN_ZONE = """
CREATE OR REPLACE TEMP MACRO wall(moment) AS make_timestamp(moment.seconds * 1000000);
CREATE OR REPLACE TEMP MACRO later(moment) AS
    if(moment.local, epoch(timezone(getvariable('zone'), wall(moment)))::BIGINT, moment.seconds);
CREATE OR REPLACE TEMP MACRO earlier(moment) AS later(moment) - if(
    moment.local AND timezone(getvariable('zone'), to_timestamp(later(moment) - 3600)) = wall(moment), 3600, 0);
"""
_IN_UTC = """
CREATE OR REPLACE TEMP MACRO later(moment) AS moment.seconds;
CREATE OR REPLACE TEMP MACRO earlier(moment) AS moment.seconds;
"""
_CPU_S = """coalesce(
    nullif(total_cpu_s, 0), nullif(user_cpu_s + system_cpu_s, 0), summed_cpu_s,
    average_cpu_s * coalesce(processes, 1))"""
# MaxRSS is that of a step's largest process, and requests are for all of them.
_RSS = "nullif(greatest(largest_rss, coalesce(summed_rss, average_rss * processes)), 0)"

_ALLOCATIONS = f"""
WITH read AS (
    SELECT *, earlier(submit) AS submit_early, earlier(start) AS start_early, later(start) AS start_late,
        earlier(finish) AS end_early, later(finish) AS end_late
    FROM sacct WHERE sacct_id.step IS NULL),
started AS (
    SELECT *, CASE
        WHEN start_early < submit_early THEN start_late
        WHEN end_early - start_early <> elapsed_s AND elapsed_s IN (end_early - start_late, end_late - start_late)
            THEN start_late
        ELSE coalesce(start_early, end_early - elapsed_s::BIGINT) END AS told_start_s
    FROM read),
ended AS (
    SELECT *, CASE
        -- While slurmdbd catches up, a job can have its last state, and an End that is still Unknown.
        WHEN state.outcome IS NULL OR (finish IS NULL AND finish_text IS NOT NULL) THEN NULL
        WHEN nodes.names = '' THEN coalesce(if(end_early < submit_early, end_late, end_early), told_start_s)
        WHEN end_early >= told_start_s AND end_late - told_start_s IS DISTINCT FROM elapsed_s THEN end_early
        WHEN end_late >= told_start_s OR told_start_s IS NULL THEN end_late
        -- There is no End, or the clocks went back in a zone that was not stated.
        ELSE coalesce(told_start_s + elapsed_s::BIGINT, end_late + {_HOUR_S}) END AS end_s,
        -- A job that was cancelled while it waited has its End for a Start.
        if(state.name IN {WAITING} OR coalesce(nodes.names = '', state.name = 'CANCELLED' AND told_start_s = end_s),
            NULL, told_start_s) AS start_s
    FROM started)
SELECT *, sacct_id.job AS id, sacct_id.tasks IS NOT NULL AS one_of_many,
    if(submit_early IS NULL, NULL, least(submit_early, start_s, end_s)) AS submit_s,
    coalesce(submit_s, start_s, end_s) AS first_s, unnest(string_split(coalesce(sacct_id.tasks, '0'), ',')) AS task
FROM ended
"""

# A run that starts after another has ended is not that one, even where both have the job's first Submit.
_RESUBMITTED = f"""
SELECT * REPLACE (if(again, start_s, submit_s) AS submit_s, if(again, start_s, first_s) AS first_s) FROM (
    SELECT *, start_s >= min(greatest(end_s, start_s + 1)) FILTER (end_s >= start_s)
        OVER (PARTITION BY site, id, task, first_s) AS again
    FROM ({_ALLOCATIONS}) WHERE first_s IS NOT NULL)
"""

# Exports that overlap tell of one run twice. The row that knows more counts.
_DISTINCT = f"""
FROM ({_RESUBMITTED})
QUALIFY row_number() OVER (
    PARTITION BY site, id, task, first_s ORDER BY end_s IS NULL, start_s IS NULL, ordinal DESC) = 1
"""

_STEPS = f"""
SELECT site, sacct_id.job AS id, coalesce(sacct_id.tasks, '0') AS task, state.name = 'OUT_OF_MEMORY' AS out_of_memory,
    coalesce(later(start), later(finish)) AS step_s, {_CPU_S} AS cpu_s, {_RSS} AS rss
FROM sacct WHERE sacct_id.step IS NOT NULL
QUALIFY row_number() OVER (PARTITION BY site, sacct_id, step_s ORDER BY state.outcome IS NULL, ordinal DESC) = 1
"""

# A requeued job is submitted again as it ends. After a long gap, or for another user, the id has come round again.
_GENERATIONS = """
SELECT *, 1 + count(*) FILTER (reused) OVER (PARTITION BY site, id ORDER BY first_s) AS generation FROM (
    SELECT *, username <> lag(username) OVER earlier_runs
        OR first_s - max(coalesce(end_s, first_s)) OVER earlier_runs > if(one_of_many, 30, 1) * 86400 AS reused
    FROM allocations
    WINDOW earlier_runs AS (
        PARTITION BY site, id ORDER BY first_s, task ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))
"""

_RUNS = f"""
CREATE OR REPLACE TEMP TABLE runs AS
WITH allocations AS MATERIALIZED ({_DISTINCT}),
used AS (
    SELECT run.ordinal, sum(cpu_s) AS steps_cpu_s, max(rss) AS steps_rss, bool_or(out_of_memory) AS out_of_memory
    FROM ({_STEPS}) step ASOF JOIN (FROM allocations WHERE start_s IS NOT NULL) run
        ON (coalesce(step.site, ''), step.id, step.task) = (coalesce(run.site, ''), run.id, run.task)
        AND step.step_s >= run.start_s
    GROUP BY ALL)
SELECT
    concat(if($by_site, site || '/', NULL), id, if($by_generation AND generation > 1, '#' || generation, NULL)) AS job,
    task, concat(job, '_', task, '@', first_s) AS subject, one_of_many, raw_id,
    username AS owner, sacct_name AS program,
    if(regexp_matches(regexp_replace(lower(concat(qos, ' ', partition)), 'non?[-_]?[a-z]*', '', 'g'), '{_YIELDING}'),
        {Tier.FREE}, {Tier.BATCH}) AS tier,
    nullif(json_merge_patch('{{}}', json_object('account', account, 'partition', partition))::VARCHAR,
        '{{}}') AS labels,
    try_cast(sacct_priority AS INTEGER) AS priority,
    first_s * {SECOND_US} AS first_us, submit_s * {SECOND_US} AS submit_us,
    start_s * {SECOND_US} AS started_us, end_s * {SECOND_US} AS end_us,
    state.outcome AS outcome,
    state.reason || if(state.name = 'FAILED' AND out_of_memory, ': a step was OUT_OF_MEMORY', '') AS reason,
    -- Slurm writes 0 where it has no code.
    if(state.name = 'COMPLETED', exit_code, nullif(exit_code, 0)) AS exit_code,
    if(start_s IS NULL, NULL, if($by_site, coalesce(site || '/', ''), '') || nodes.first) AS machine,
    nullif(nodes.names, '') AS machines,
    nullif(coalesce(cpus_given, tres_cpus_given), 0) AS cpu_limit,
    nullif(coalesce(cpus_asked, tres_cpus_asked), 0) AS cpu_request,
    nullif(coalesce(tres_memory_asked, memory_asked.bytes * CASE memory_asked.per
        WHEN 'c' THEN coalesce(cpu_request, cpu_limit)
        WHEN 'n' THEN greatest(node_count, 1) ELSE 1 END), 0) AS memory_request,
    nullif(memory_given, 0) AS memory_limit,
    started_us AS unmeasured_from_us, 0::DOUBLE AS measured_cpu_s,  -- The collector knows of earlier windows.
    greatest(nullif({_CPU_S}, 0), steps_cpu_s) AS cpu_s,
    greatest({_RSS}, steps_rss) AS memory_peak
FROM ({_GENERATIONS}) LEFT JOIN used USING (ordinal)
"""

_BADNESS = f"list_position([{EventType.FINISH}, {EventType.EVICT}, {EventType.KILL}, {EventType.FAIL}], outcome)"

# A job of many tasks ends with its last one, as the worst of them did. Any other ends with each of its runs.
_JOBS = f"""
CREATE OR REPLACE TEMP TABLE jobs AS
WITH marked AS (SELECT *, first_us = max(first_us) OVER (PARTITION BY job, task) OR NOT one_of_many AS latest FROM runs)
SELECT job, if(one_of_many, job, concat(job, '@', first_us // {SECOND_US})) AS subject,
    unnest(first({{'owner': owner, 'program': program, 'tier': tier, 'labels': labels}}
        ORDER BY first_us, started_us, task)),
    min(submit_us) AS submit_us, min(started_us) AS started_us,
    if(bool_and(end_us IS NOT NULL) FILTER (latest), max(end_us), NULL) AS end_us,
    unnest(last({{'outcome': outcome, 'reason': reason, 'exit_code': exit_code}}
        ORDER BY latest, {_BADNESS}, end_us, task))
FROM marked GROUP BY job, 2
"""


def _life(table: str, always: str, at_submit: str = "", at_start: str = "", at_end: str = "") -> str:
    """Nothing in a submit or a start says how the run went."""
    common = f"subject, end_us, job, owner, program, tier, {always}"
    return f"""
    SELECT {common}, {SUBMITTED} AS stage, submit_us AS time_us, {EventType.SUBMIT} AS type, {at_submit} FROM {table}
    UNION ALL BY NAME
    SELECT {common}, {STARTED} AS stage, started_us AS time_us, {EventType.SCHEDULE} AS type, {at_start} FROM {table}
    UNION ALL BY NAME
    SELECT {common}, {ENDED} AS stage, end_us AS time_us, outcome AS type, reason, exit_code, {at_end} FROM {table}
    """


RECORDS = {
    Kind.USAGE: f"""
        SELECT subject, end_us, {ENDED} AS stage, job, task, owner, machine, true AS cut_short,
            unmeasured_from_us AS start_us, end_us AS time_us, memory_peak,
            if(cpu_s >= measured_cpu_s, (cpu_s - measured_cpu_s) * {SECOND_US} / (end_us - start_us), NULL) AS cpu_avg
        FROM runs WHERE end_us > start_us AND coalesce(cpu_avg, memory_peak) IS NOT NULL""",
    Kind.JOB: _life("jobs", "program AS job_name, labels"),
    Kind.TASK: _life(
        "runs",
        "task",
        at_submit="cpu_request, memory_request",
        at_start="machine, machines, priority, coalesce(cpu_request, cpu_limit) AS cpu_request, cpu_limit, "
        "coalesce(memory_request, memory_limit) AS memory_request, memory_limit",
        at_end="machine",
    ),
}
"""Queries over the tables that `find_runs` makes. A row whose `time_us` is null has not happened."""


def find_runs(duck: duckdb.DuckDBPyConnection, timezone: str, by_site: bool, by_generation: bool) -> None:
    """Makes the tables `runs` and `jobs` of the view `sacct`, which holds parsed rows and their `ordinal`.

    `by_site` puts Slurm's name of the cluster before each job and machine. `by_generation` puts `#2` after an id that
    has come round again.
    """
    duck.execute("SET VARIABLE zone = ?", [timezone])
    duck.execute(_IN_UTC if timezone == "UTC" else _IN_ZONE)
    duck.execute(_RUNS, {"by_site": by_site, "by_generation": by_generation})
    duck.execute(_JOBS)
