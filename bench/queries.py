"""The documented queries over many predictions, loaded directly: python -m bench.queries [MILLIONS]

Each day is vacuumed once it is loaded, as autovacuum would. The default of 50 million takes 13 GB of temporary disk.
"""

import sys
import time
from datetime import date, timedelta
from itertools import product

import psycopg

from bench.rig import scratch_site
from storage import clusters, learning, partitioning, tables
from storage.database import Database
from storage.migrate import migrate

FIRST_DAY, DAYS, WINDOWS_A_DAY = date(2019, 5, 1), 10, 288
QUERIES = {
    "one task's history": """select * from predictions
        where cluster = 'big' and job = '{job}' and task = '7' order by time""",
    "the riskiest tasks now": "select * from riskiest_tasks where cluster = 'big' order by risk desc limit 20",
}
LOAD_DAY = """
    insert into foreshock_data.usage (cluster, seq, job, task, machine, time, start_time, cpu_avg, memory_avg, risk,
        next_cpu_avg, next_cpu_peak, next_memory_avg, next_memory_peak, model_id)
    select 'big', 0, n / 100, n %% 100, n, ends, ends - interval '5 min', 0.1, 0.2, random(),
        0.1, 0.1, 0.2, 0.2, %(model)s
    from generate_series(%(day)s::timestamptz, %(day)s + interval '1435 min', '5 min') ends,
        lateral (select generate_series(1, %(tasks)s) n where ends is not null) running"""
LOAD_RISKIEST = """
    insert into foreshock_data.riskiest (cluster, partition, job, task, time, risk, tie)
    select 'big', n % 12, n, 0, now(), random(), n from generate_series(1, 1200) n"""


def main(millions: int = 50) -> None:
    tasks = -(-millions * 10**6 // (DAYS * WINDOWS_A_DAY))
    with scratch_site() as site, psycopg.connect(site.database_url, autocommit=True) as connection:
        migrate(database := Database(site.database_url))
        cluster = clusters.ensure(database, "big", "google-2019", "UTC", 12)
        model = learning.add_model(database, cluster, "none", b"")
        for day in (FIRST_DAY + timedelta(days=number) for number in range(DAYS)):
            partitioning.add_day(database, tables.usage, cluster.id, day)
            connection.execute(LOAD_DAY, {"day": day, "tasks": tasks, "model": model})  # in time order, as a stream is
            connection.execute(f"vacuum foreshock_data.{partitioning.name_of(tables.usage, cluster.id, day)}")
        connection.execute(LOAD_RISKIEST)
        partitioning.analyze(database, cluster.id)
        print(f"{tasks * DAYS * WINDOWS_A_DAY:,} predictions of {tasks:,} tasks")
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
