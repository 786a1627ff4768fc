"""Memory, state and disk over ten times the usual simulated trace: python -m bench.soak [TASKS] [HOURS]"""

import sys
import time

from bench.rig import kafka_mib, memory_mib, scratch_site
from replay.simulator import simulate
from tests.sites import until

CHECKPOINTS_MIB = "select sum((checkpoint ->> 'chunks')::int) / 2.0 from foreshock_data.partitions"
BYTES_PER_ROW = """select (select sum(pg_total_relation_size(relid)) from pg_partition_tree('foreshock_data.{0}'))
    / (select count(*) from foreshock_data.{0})"""


def main(tasks: int = 2000, hours: int = 120) -> None:
    with scratch_site() as site, site.running("worker") as worker:
        total = sum(simulate(trace := site.home / "soak", tasks=tasks, hours=hours).rows.values())
        until(lambda: "Working on" in worker.log.read_text(), "the worker")
        peaks: dict[int, list[float]] = {}
        with site.running("run", trace) as run:
            while run.poll() is None:
                if found := site.rows("select records, live_tasks from clusters"):
                    sizes = [kafka_mib(site, "frames"), kafka_mib(site, "state")]
                    now = [found[0][1], memory_mib(worker.pid), float(site.value(CHECKPOINTS_MIB)), *sizes]
                    tenth = min(10 * found[0][0] // total, 9)
                    peaks[tenth] = [*map(max, peaks.get(tenth, now), now)]
                time.sleep(0.5)
        print(run.log.read_text().partition("Next:")[0])
        print(
            "Peaks in each tenth: tasks in state; MiB of worker memory, checkpoints, frames on disk, changelog on disk"
        )
        for tenth, values in sorted(peaks.items()):
            print(f"{tenth + 1:2}", *(f"{value:10,.0f}" for value in values))
        for table in ("task_events", "usage"):
            print(f"{table}: {site.value(BYTES_PER_ROW.format(table)):.0f} bytes a row, index included")
        print(f"database: {site.value('select pg_database_size(current_database())') / total:.0f} bytes a record")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
