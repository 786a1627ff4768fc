"""How soon a killed worker is back at work with many live tasks: python -m bench.recovery [TASKS] [HOURS]"""

import signal
import sys
import time

from bench.rig import memory_mib, scratch_site
from replay.simulator import simulate
from tests.sites import until

BEHIND_CHECKPOINT = "select sum(next_offset - (checkpoint ->> 'offset')::bigint) from foreshock_data.partitions"


def main(tasks: float = 1_000_000, hours: float = 0.35) -> None:
    with scratch_site() as site:
        simulate(trace := site.home / "large", tasks=int(tasks), hours=hours)
        run = ("run", trace, "--no-learn", "--until")
        last_window_s = 600 + hours * 3600 // 300 * 300
        with site.running("worker") as worker:
            until(lambda: "Working on" in worker.log.read_text(), "the worker")
            started_s = time.perf_counter()
            site.run(*run, last_window_s - 10)
            records, live = site.rows("select records, live_tasks from clusters")[0]
            print(f"{records:,} records in {time.perf_counter() - started_s:.0f} s; state for {live:,} tasks")
            print(f"worker's peak memory: {memory_mib(worker.pid, 'VmHWM'):.0f} MiB")
            worker.send_signal(signal.SIGSTOP)  # so that new frames wait for its successor
            site.run("replay", *run[1:], last_window_s - 5)
            worker.kill()
        killed_s = time.perf_counter()
        with site.running("worker") as worker:
            print(f"{site.value(BEHIND_CHECKPOINT)} frames to rebuild from since the last checkpoints")
            until(lambda: site.stored("large") > records, "every partition to store new records", 600)
            print(f"back at work {time.perf_counter() - killed_s:.0f} s after kill -9")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
