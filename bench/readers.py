"""Replay's rows per CPU second, and a whole run of a tiny trace: python -m bench.readers --help"""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median
from subprocess import Popen
from typing import Annotated

import typer

from bench import rig
from replay.trace import open_trace
from tests.sites import FORESHOCK, Site


def reading_s(trace: Path) -> float:
    """CPU seconds to decompress, parse and check all files."""
    files, began_s = open_trace(trace).files, time.process_time()
    for file in files:
        for _ in file.reading.blocks():
            pass
    return time.process_time() - began_s


def replay_s(site: Site, trace: Path, cluster: str, worker: Popen) -> float:
    """CPU seconds of the whole command. It needs a worker, or it would pause; that one's CPU is not counted."""
    return rig.timed(lambda: rig.replay(site, trace, cluster, [worker], "--no-predict"))[1]


def tiny_run_s() -> float:
    """Wall time in a new home, which includes starting and stopping Kafka and PostgreSQL."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("FORESHOCK_")}
    with tempfile.TemporaryDirectory(prefix="foreshock-bench-") as home:
        command = [*FORESHOCK, "--home", home, "run", rig.warm_up_trace()]
        return rig.timed(lambda: subprocess.run(command, env=environment, check=True, capture_output=True))[0]


def main(
    traces: Annotated[list[Path] | None, typer.Argument(help="Such as a day of Google 2011, in CSV.")] = None,
    tasks: Annotated[int, typer.Option(help="Live tasks of a simulated cluster, in 2019's JSON.")] = 50_000,
    windows: Annotated[int, typer.Option(help="Its length, in windows of 5 minutes.")] = 12,
    tiny_runs: Annotated[int, typer.Option(help="How often to run the tiny trace.")] = 3,
) -> None:
    """Measure `foreshock replay`: reading, ordering, routing, framing and sending. Then time a tiny `run`."""
    traces, rows = [*(traces or []), rig.simulated(tasks, windows, json_lines=True)], []
    with rig.scratch_site() as site, site.running("worker") as worker:
        rig.replay(site, rig.warm_up_trace(), "warm-up", [worker], "--no-predict")
        start_up_s = replay_s(site, rig.simulated(1, 1), "start-up", worker)
        for number, trace in enumerate(traces):
            whole_s = replay_s(site, trace, cluster := f"trace-{number}", worker)
            records = site.stored(cluster)
            times_s = (whole_s, max(whole_s - start_up_s, 0.01), reading_s(trace))
            rows.append(
                [trace.name, open_trace(trace).format, f"{records:,}", *(f"{records / s:,.0f}" for s in times_s)]
            )
        worker.kill()
    rig.print_table(["Rows per CPU second", "Format", "Rows", "All of replay", "Less start-up", "Reading alone"], rows)
    print(f"Start-up, which is a replay of next to nothing, takes {start_up_s:.1f} CPU seconds.", flush=True)
    if runs_s := [tiny_run_s() for _ in range(tiny_runs)]:
        each = ", ".join(f"{run_s:.1f}" for run_s in runs_s)
        print(f"`foreshock run` on {rig.warm_up_trace().name}: {median(runs_s):.1f} s ({each}). {rig.load()}")


if __name__ == "__main__":
    rig.run(main)
