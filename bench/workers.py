"""The workers' total CPU for the same frames, with one worker and with four: python -m bench.workers --help"""

import re
from contextlib import ExitStack
from pathlib import Path
from subprocess import Popen
from typing import Annotated

import typer

from bench import rig
from tests.sites import Site, until

PARTITIONS = 4


def measure(site: Site, trace: Path, count: int) -> tuple[int, float, float, float]:
    """Returns the records, and all workers' CPU seconds of start-up, CPU seconds of work, and peak MiB."""
    site.run("db", "migrate", partitions=PARTITIONS)
    with ExitStack() as running:
        workers = [running.enter_context(site.running("worker", partitions=PARTITIONS)) for _ in range(count)]
        until(lambda: _have_even_shares(workers), "the workers to share the partitions")
        rig.replay(site, rig.warm_up_trace(), "warm-up", workers, "--partitions", PARTITIONS)
        start_up_s = sum(rig.cpu_s(worker.pid) for worker in workers)
        records = rig.replay(site, trace, "measured", workers, "--partitions", PARTITIONS)
        work_s = sum(rig.cpu_s(worker.pid) for worker in workers) - start_up_s
        peak_mib = sum(rig.memory_mib(worker.pid, "VmHWM") for worker in workers)
        for worker in workers:
            worker.kill()  # its last checkpoint would be of no use
    site.run("db", "drop", "measured")
    return records, start_up_s, work_s, peak_mib


def _have_even_shares(workers: list[Popen]) -> bool:
    rig.check_alive(workers)
    latest = [worker.log.read_text().rpartition("Working on") for worker in workers]
    shares = [len(re.findall(r"\d+", rest.partition("\n")[0])) if said else 0 for _, said, rest in latest]
    return shares == [PARTITIONS // len(workers)] * len(workers)


def main(
    trace: Annotated[Path | None, typer.Argument(help="By default, a simulated cluster.")] = None,
    tasks: Annotated[int, typer.Option(help="Live tasks of the simulated cluster.")] = 200_000,
    windows: Annotated[int, typer.Option(help="Its length, in windows of 5 minutes.")] = 12,
) -> None:
    """Replay a trace to 1 worker and to 4. Start-up is imports, joining the group, and loading the models."""
    trace, rows, of_one = trace or rig.simulated(tasks, windows), [], None
    with rig.scratch_sites() as new_site:
        for count in (1, PARTITIONS):
            records, start_up_s, work_s, peak_mib = measure(new_site(), trace, count)
            of_one = of_one or (work_s, start_up_s + work_s)
            work = [f"{work_s:.1f}", f"{records / work_s:,.0f}", f"{work_s / of_one[0]:.2f}x"]
            whole = [f"{start_up_s:.1f}", f"{(start_up_s + work_s) / of_one[1]:.2f}x", f"{peak_mib:,.0f}"]
            rows.append([str(count), *work, *whole])
    print(f"{trace.name}: {records:,} records. {rig.load()}")
    header = ["Workers", "CPU s", "Records per CPU s", "Against 1", "Start-up CPU s", "With start-up", "Peak MiB"]
    rig.print_table(header, rows)


if __name__ == "__main__":
    rig.run(main)
