"""Checks the aggregates against pandas on real traces, and measures what they cost.

    python -m bench.aggregates check TRACE...
    python -m bench.aggregates cost TRACE

Both run the worker's own processors against a PostgreSQL of their own. Kafka is left out, so the share of the
aggregates in a real worker is a little smaller. CPU time of PostgreSQL is read from /proc, which needs Linux.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from statistics import median
from unittest.mock import patch

import typer

from foreshock.services.openmp import load_openmp
from foreshock.services.postgres import local_postgres

load_openmp()

from models.file import Model  # noqa: E402
from replay.trace import open_trace, read  # noqa: E402
from storage import clusters  # noqa: E402
from storage.database import Database  # noqa: E402
from streams import aggregates  # noqa: E402
from streams.worker.lane import MIN_RECORDS_PER_CHECKPOINT, RECORDS_PER_LIVE_TASK  # noqa: E402
from tests.bypass import Bypass  # noqa: E402
from tests.reference import expected_views  # noqa: E402

PARTITIONS = 4
LIVE_FRAMES, LIVE_ROWS = 640, 5

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def check(traces: list[Path]) -> None:
    """Compare every view with pandas, and time the slowest."""
    wrong = 0
    with _database() as database:
        for trace in traces:
            bypass = Bypass(database, trace.name, PARTITIONS)
            bypass.publish_trace(trace)
            bypass.finish()
            expected = expected_views(trace)
            found = bypass.differences(expected)
            seconds = {name: _query_s(database, name, trace.name) for name in expected}
            slowest = ", ".join(f"{name} {seconds[name]:.2f} s" for name in sorted(seconds, key=seconds.get)[:-6:-1])
            rows = sum(map(len, expected.values()))
            print(f"{trace.name}: {len(expected)} views, {rows:,} rows, {len(found)} differences", *found, sep="\n  ")
            print(f"  CPU of all views {sum(seconds.values()):.1f} s; slowest: {slowest}", flush=True)
            wrong += len(found)
            clusters.drop(database, bypass.cluster)
    raise typer.Exit(bool(wrong))


@app.command()
def cost(trace: Path, rounds: int = 3) -> None:
    """Measure the CPU of worker and PostgreSQL, predictions on, with all aggregates and with none."""
    with _database() as database:
        _live_s(database, trace, True)  # compiles
        for unit, measure, scale in (("µs a record", _replay_s, 1e6), (f"ms a frame of {LIVE_ROWS}", _live_s, 1e3)):
            pairs = [[measure(database, trace, on) * scale for on in (False, True)] for _ in range(rounds)]
            without, with_them = map(median, zip(*pairs, strict=True))
            each = ", ".join(f"{off:.2f}/{on:.2f}" for off, on in pairs)
            fall = 1 - without / with_them
            print(
                f"{unit}: {without:.2f} without, {with_them:.2f} with; {fall:.1%} less throughput ({each})", flush=True
            )


def _replay_s(database: Database, trace: Path, with_aggregates: bool) -> float:
    bypass = Bypass(database, "replay", PARTITIONS, model=Model.starter())
    bypass.publish_trace(trace)
    return _work_s(bypass, with_aggregates) / _drop(bypass)


def _live_s(database: Database, trace: Path, with_aggregates: bool) -> float:
    bypass = Bypass(database, "live", 1, model=Model.starter())
    with read(open_trace(trace)) as ordered:
        records = next(islice(ordered.batches(), ordered.total >> 17, None))  # from the middle
        for frame in range(LIVE_FRAMES):
            bypass.publish(records.slice(frame * LIVE_ROWS, LIVE_ROWS), ordered.first_us)
    seconds = _work_s(bypass, with_aggregates)
    _drop(bypass)
    return seconds / LIVE_FRAMES


def _work_s(bypass: Bypass, with_aggregates: bool) -> float:
    """Stores all frames, one a transaction, with checkpoints as often as a worker takes them."""
    with ExitStack() as patches:
        if not with_aggregates:
            patches.enter_context(patch.multiple(aggregates, observe=lambda *_: None, totals=lambda _: {}))
        before, own_s = _server_s(bypass.database), time.process_time()
        for partition, processor in enumerate(bypass.processors):
            while bypass.work(partition):
                due = max(MIN_RECORDS_PER_CHECKPOINT, RECORDS_PER_LIVE_TASK * processor.live_tasks)
                if processor.work_since_checkpoint >= due:
                    bypass.save(partition)
        own_s = time.process_time() - own_s
        server_s = sum(seconds - before.get(pid, 0) for pid, seconds in _server_s(bypass.database).items())
    bypass.finish()
    return own_s + server_s


def _drop(bypass: Bypass) -> int:
    records = clusters.progress(bypass.database, bypass.cluster).through
    clusters.drop(bypass.database, bypass.cluster)
    return records


def _server_s(database: Database) -> dict[int, float]:
    with database.engine.connect() as connection:
        pids = connection.exec_driver_sql("SELECT pid FROM pg_stat_activity WHERE backend_type !~ 'worker$'").scalars()
        return {pid: _cpu_s(pid) for pid in pids}


def _cpu_s(pid: int) -> float:
    try:
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
    except (FileNotFoundError, ProcessLookupError):  # it has just left
        return 0


def _query_s(database: Database, view: str, cluster: str) -> float:
    with database.connect() as connection:
        connection.execute("SET max_parallel_workers_per_gather = 0")
        before_s = _cpu_s(connection.info.backend_pid)
        connection.execute(f"SELECT * FROM {view} WHERE cluster = %s", [cluster])
        return _cpu_s(connection.info.backend_pid) - before_s


@contextmanager
def _database() -> Iterator[Database]:
    with tempfile.TemporaryDirectory() as home, local_postgres(Path(home)) as url:
        yield Database(url)


if __name__ == "__main__":
    app()
