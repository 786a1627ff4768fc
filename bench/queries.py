"""The documented queries over many predictions, loaded directly: python -m bench.queries [MILLIONS]

Each day is vacuumed once it is loaded, as autovacuum would. The default of 50 million takes 10 GB of temporary disk.
"""

import sys
import time
from datetime import UTC, date, datetime, timedelta
from itertools import product

import psycopg

from bench.rig import scratch_site
from records.codes import EventType
from storage import aggregate_tables as aggregates
from storage import clusters, learning, partitioning, tables
from storage.database import Database
from storage.migrate import migrate

CLUSTER, PARTITIONS = "big", 12
FIRST_DAY, DAYS, WINDOWS_A_DAY = date(2019, 5, 1), 10, 288
QUERIES = {
    "one task's history": """select * from predictions
        where cluster = 'big' and job = '{job}' and task = '7' order by time""",
    "the riskiest tasks now": "select * from riskiest_tasks where cluster = 'big' order by risk desc limit 20",
}

# Task n is task n % 100 of job n / 100, on machine n / 16. Each day it starts at midnight, and fails just before the
# next. Rows go in in time order, as a stream's do, which spreads one task's history over as many pages as it has rows.
_TASKS = "generate_series(1, %(tasks)s) n"
_WINDOWS = "generate_series(%(day)s::timestamptz, %(day)s + interval '1435 min', '5 min') ends"
_RUN = "%(number)s * %(tasks)s::bigint + n"
LOAD_DAY = {
    tables.usage: f"""(cluster, seq, job, task, machine, time, start_time, cpu_avg, cpu_peak, memory_avg, memory_peak,
            risk, next_cpu_avg, next_cpu_peak, next_memory_avg, next_memory_peak, memory_bound, model_id)
        select 'big', 0, n / 100, n %% 100, n / 16, ends, ends - interval '5 min', 0.1, 0.2, 0.2, 0.25,
            random(), 0.1, 0.1, 0.2, 0.2, 0.3, %(model)s
        from {_WINDOWS}, lateral (select generate_series(1, %(tasks)s) n where ends is not null) running""",
    tables.task_events: f"""(cluster, seq, run, type, time, job, task, machine, cpu_request, memory_request, risk,
            model_id)
        select 'big', {_RUN}, {_RUN}, type, %(day)s + after, n / 100, n %% 100, n / 16, 0.2, 0.4, random(), %(model)s
        from (values ({EventType.SCHEDULE:d}, interval '0'), ({EventType.FAIL:d}, '1439 min')) told (type, after),
            {_TASKS}""",
}
LOAD_LAST_DAY = {
    tables.machine_windows: f"""(cluster, machine, time, tasks, online_cpu, offline_cpu, online_memory, offline_memory,
            slowdown, tenant_job, tenant_task, tenant_cpu)
        select 'big', machine, ends, 16, 0.4, 0.3, 0.4, 0.3, 1, jobs, tasks, array_fill(0.1, array[16])
        from {_WINDOWS}, (
            select n / 16 as machine, array_agg((n / 100)::text) as jobs, array_agg((n %% 100)::text) as tasks
            from {_TASKS} group by 1
        ) tenants order by ends"""
}
LOAD_ONCE = {
    tables.riskiest: f"""(cluster, partition, job, task, time, risk, tie)
        select 'big', n %% 12, n / 100, n %% 100, %(end)s, random(), n from {_TASKS} order by random() limit 1200""",
    tables.jobs: f"""(cluster, job, owner, seq, family)
        select distinct 'big', n / 100, n / 1000, 0, 0 from {_TASKS}""",
    tables.progress: f"""(cluster, partition, through, clock_us, live_tasks)
        select 'big', n, %(records)s, extract(epoch from %(end)s) * 1e6, 0
        from generate_series(0, {PARTITIONS - 1}) n""",
    tables.alerts: f"""(cluster, id, kind, subject, job, severity, opened_at, changed_at, resolved_at, tasks, summary,
            evidence)
        select 'big', 'big' || n, 'memory_exhaustion', 'job/' || n / 100, n / 100, 'warning', opened, opened,
            case when n > 50 then opened end, 3, 'Made up.', '{{"sample_tasks": ["11", "12", "13"]}}'
        from {_TASKS}, lateral (select %(end)s - n * interval '45 s' as opened) times""",
}
_JOBS = "generate_series(0, %(tasks)s / 100) subject"
# For each window there are as many entries of job_hours as the simulator gives, 1 for 37.
LOAD_TOTALS = {
    aggregates.JOB_HOURS: (
        f"{_JOBS}, generate_series(0, 23) h, generate_series(1, 32) bin",
        {"hour": "extract(epoch from %(day)s) / 3600 + h", "peak": "0.2 + bin / 500.0"},
    ),
    aggregates.JOB_RUNS: (_JOBS, {"outcome": f"{EventType.FAIL:d}", "killer": "0"}),
    aggregates.RUN_ENDS: (
        f"{_WINDOWS}, generate_series(1, {PARTITIONS}) subject",
        {"slot": "extract(epoch from ends) / 300"},
    ),
}


def load(url: str, millions: int) -> int:
    """Stores the cluster `big`, with so many million predictions and all that its pages show. Returns its tasks."""
    tasks = -(-millions * 10**6 // (DAYS * WINDOWS_A_DAY))
    migrate(database := Database(url))
    cluster = clusters.ensure(database, CLUSTER, "google-2019", "UTC", PARTITIONS)
    first = datetime.combine(FIRST_DAY, datetime.min.time(), UTC)
    clusters.begin_at(database, cluster, round(first.timestamp() * 1e6))
    values = {"tasks": tasks, "model": learning.add_model(database, cluster, "none", b"")}
    values |= {"end": first + timedelta(days=DAYS, seconds=-1), "records": tasks * DAYS * WINDOWS_A_DAY}
    with psycopg.connect(url, autocommit=True) as connection:
        for number in range(DAYS):
            day = first + timedelta(days=number)
            values |= {"day": day, "number": number}
            for table, rows in (LOAD_DAY | (LOAD_LAST_DAY if number == DAYS - 1 else {})).items():
                partitioning.add_day(database, table, cluster.id, day.date())
                connection.execute(f"insert into {table} {rows}", values)
                connection.execute(f"vacuum {tables.SCHEMA}.{partitioning.name_of(table, cluster.id, day.date())}")
            for aggregate, (source, keys) in LOAD_TOTALS.items():
                connection.execute(_chunk(aggregate, source, keys), values)
        for table, rows in LOAD_ONCE.items():
            connection.execute(f"insert into {table} {rows}", values)
    partitioning.analyze(database, cluster.id)
    print(f"{values['records']:,} predictions of {tasks:,} tasks", flush=True)
    return tasks


def _chunk(aggregate: aggregates.Aggregate, source: str, keys: dict[str, str]) -> str:
    cells = " || ".join(f"array_agg(({keys.get(name, '1 + random()')})::float8)" for name in aggregate.columns)
    subjects = "array_agg(subject::text)" if aggregate.subject else "'{}'"
    return f"""insert into {tables.totals} (cluster, partition, aggregate, size, subjects, cells)
        select 'big', 0, '{aggregate.name}', count(*), {subjects}, {cells} from {source}"""


def main(millions: int = 50) -> None:
    with scratch_site() as site, psycopg.connect(site.database_url, autocommit=True) as connection:
        tasks = load(site.database_url, millions)
        for (name, query), reading in product(QUERIES.items(), ("first", "second")):
            times_ms = []
            for job in range(1, tasks // 100, max(tasks // 2000, 1)):
                started_s = time.perf_counter()
                rows = connection.execute(query.format(job=job)).fetchall()
                times_ms.append(1000 * (time.perf_counter() - started_s))
            median_ms = sorted(times_ms)[len(times_ms) // 2]
            print(
                f"{name}, {reading} time: {len(rows):,} rows, median {median_ms:.0f} ms, worst {max(times_ms):.0f} ms"
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
