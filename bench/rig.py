"""What the benchmarks share: services of their own, cached inputs, and readings of processes and folders.

With BENCH_KAFKA and BENCH_POSTGRES (a superuser's URL) they use those servers, whose CPU is then not measured.
"""

import os
import resource
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import Popen

import psycopg
import typer
from platformdirs import user_cache_path

from foreshock.services.sharing import server_pid
from replay.simulator import simulate
from tests.faults.harness import own_services
from tests.sites import Site, new_database

CACHE = user_cache_path("foreshock") / "bench"
"""Inputs are made once and kept here. Delete the folder after changing the simulator or a reader."""

SERVERS = {"Kafka": "kafka", "PostgreSQL": "postgres"}
WINDOWS_AN_HOUR = 12
PATIENCE_S = 300


def run(main: Callable[..., None]) -> None:
    """Calls `main` with the command line's options."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    app()


@contextmanager
def scratch_sites() -> Iterator[Callable[[], Site]]:
    """Yields a function that makes deployments in one temporary home, which is deleted afterwards."""
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="foreshock-bench-")))
        if kafka := os.environ.get("BENCH_KAFKA"):
            yield lambda: Site(kafka, stack.enter_context(new_database(os.environ["BENCH_POSTGRES"])), home)
        else:
            yield stack.enter_context(own_services(home))


@contextmanager
def scratch_site() -> Iterator[Site]:
    with scratch_sites() as new_site:
        yield new_site()


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """Returns the file or folder of that name, which `make` writes if it is not there."""
    if not (path := CACHE / name).exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        print(f"Making {path}", flush=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            make(Path(folder, name))
            shutil.move(Path(folder, name), path)
    return path


def simulated(tasks: int, windows: int, json_lines: bool = False) -> Path:
    name = f"simulated-{tasks}x{windows}{'-json' * json_lines}"
    return cached(name, lambda folder: simulate(folder, tasks, windows / WINDOWS_AN_HOUR, json_lines=json_lines))


def warm_up_trace() -> Path:
    """A few thousand records that make a process load and compile all that it will need."""
    return simulated(200, 12)


def replay(site: Site, trace: Path, cluster: str, workers: Iterable[Popen], *options: str) -> int:
    """Replays with the starter model alone, and returns the number of records once the workers have stored them."""
    with site.running("replay", trace, "--cluster", cluster, "--no-learn", *options) as process:
        while process.poll() is None:
            check_alive(workers)
            time.sleep(0.1)
    if process.returncode:
        raise SystemExit(process.log.read_text()[-3000:])
    records = int(site.value("select sum(records) from foreshock_data.replays where cluster = %s", cluster))
    await_stored(site, cluster, records, workers)
    return records


def await_stored(site: Site, cluster: str, records: int, processes: Iterable[Popen]) -> int:
    """Returns the most tasks that were seen in state. Ends the benchmark if a process dies or nothing moves."""
    query = """select coalesce(min(through), 0), coalesce(sum(live_tasks), 0)::bigint
        from foreshock_data.progress where cluster = %s having count(*) =
            (select partitions from foreshock_data.clusters where name = %s)"""
    before, moved_s, most_tasks = 0, time.monotonic(), 0
    with psycopg.connect(site.database_url, autocommit=True) as connection:
        while True:
            stored, tasks = connection.execute(query, (cluster, cluster)).fetchone() or (0, 0)
            most_tasks = max(most_tasks, tasks)
            if stored >= records:
                return most_tasks
            if stored > before:
                before, moved_s = stored, time.monotonic()
            check_alive(processes)
            if time.monotonic() > moved_s + PATIENCE_S:
                raise SystemExit(f"{cluster} is stuck at {stored:,} of {records:,} records.")
            time.sleep(0.25)


def await_log(process: Popen, text: str, times: int = 1) -> None:
    deadline_s = time.monotonic() + PATIENCE_S
    while process.log.read_text().count(text) < times:
        check_alive([process])
        if time.monotonic() > deadline_s:
            raise SystemExit(f"{process.args} never said {text!r}:\n{process.log.read_text()[-3000:]}")
        time.sleep(0.1)


def check_alive(processes: Iterable[Popen]) -> None:
    for process in processes:
        if process.poll() is not None:
            raise SystemExit(f"{process.args} ended early:\n{process.log.read_text()[-3000:]}")


def cpu_s(pid: int) -> float:
    """User and system time of a process and of all its descendants, living or waited for."""
    ticks, children = {}, defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields, number = stat.read_text().rpartition(") ")[2].split(), int(stat.parent.name)
            ticks[number] = sum(map(int, fields[11:15]))
            children[int(fields[1])].append(number)
    family = [pid]
    for member in family:
        family += children[member]
    return sum(ticks[member] for member in family) / os.sysconf("SC_CLK_TCK")


def servers_cpu_s(site: Site) -> dict[str, float]:
    """Leaves out a server that is not the benchmark's own."""
    return {name: cpu_s(pid) for name, folder in SERVERS.items() if (pid := server_pid(site.home / folder))}


def since(before: dict[str, float], now: dict[str, float]) -> dict[str, float]:
    return {name: now[name] - before[name] for name in now}


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Returns the seconds that passed, and the CPU seconds of the processes that `work` ran to their end."""

    def children_s() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began_s, began_cpu_s = time.perf_counter(), children_s()
    work()
    return time.perf_counter() - began_s, children_s() - began_cpu_s


def memory_mib(pid: int, field: str = "VmRSS") -> float:
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024


def kafka_mib(site: Site, topic: str) -> float:
    segments = (site.home / "kafka" / "data").glob(f"{site.prefix}.*.{topic}-*/*.log")
    return sum(segment.stat().st_size for segment in segments if segment.exists()) / 2**20


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints Markdown that also reads well in a terminal."""
    lines = [header, ["---"] * len(header), *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print()
    for first, *rest in lines:
        print("|", " | ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]), "|")
    print(flush=True)


def load() -> str:
    return f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores."
