"""Checks the aggregates against pandas on real traces, and measures what they cost.

    python -m bench.aggregates check TRACE...
    python -m bench.aggregates cost TRACE

Both run the worker's own processors against a PostgreSQL of their own. Kafka is left out, so the share of the
aggregates in a real worker is a little smaller. CPU time of PostgreSQL is read from /proc, which needs Linux.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psycopg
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
WARM_UP_S = 1000
LIVE_FRAMES, LIVE_ROWS = 640, 5

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def check(traces: list[Path]) -> None:
    """Compare every view with pandas, and time the slowest."""
    wrong = 0
    with _databases() as (database, _):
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
def cost(trace: Path) -> None:
    """Measure the CPU of worker and PostgreSQL, predictions on, with all aggregates and with none."""
    with _databases() as databases:
        _compare(databases, PARTITIONS, lambda bypass: bypass.publish_trace(trace, WARM_UP_S))
        seconds, records = _compare(databases, PARTITIONS, lambda bypass: bypass.publish_trace(trace))
        _report("µs a record", seconds * 1e6 / records)
        seconds, _ = _compare(databases, 1, lambda bypass: _trickle(bypass, trace))
        _report(f"ms a frame of {LIVE_ROWS} records", seconds * 1e3 / LIVE_FRAMES)


def _report(unit: str, costs: np.ndarray) -> None:
    without, with_them = costs.sum(axis=1)
    worker, server = costs[1] - costs[0]
    print(
        f"{unit}: {without:.2f} without, {with_them:.2f} with (worker {worker:+.2f}, PostgreSQL {server:+.2f}); "
        f"{1 - without / with_them:.1%} less throughput",
        flush=True,
    )


def _trickle(bypass: Bypass, trace: Path) -> None:
    with read(open_trace(trace)) as ordered:
        records = next(islice(ordered.batches(), ordered.total >> 17, None))  # from the middle
        for frame in range(LIVE_FRAMES):
            bypass.publish(records.slice(frame * LIVE_ROWS, LIVE_ROWS), ordered.first_us)


def _compare(databases: list[Database], partitions: int, publish: Callable[[Bypass], None]) -> tuple[np.ndarray, int]:
    """Returns the CPU seconds of worker and server, without aggregates and with them, and the number of records.

    The two take turns frame by frame, so that whatever else the machine does slows both alike. Each has a database of
    its own, since a partition has one owner.
    """
    seconds, pair = np.zeros((2, 2)), [Bypass(own, "cost", partitions, model=Model.starter()) for own in databases]
    for bypass in pair:
        publish(bypass)
    for partition in range(partitions):
        for frame in range(len(pair[0].logs.frames[partition])):
            for side in (frame % 2, 1 - frame % 2):
                seconds[side] += _store_frame(pair[side], partition, with_aggregates=bool(side))
    records = clusters.progress(pair[0].database, pair[0].cluster).through
    for bypass in pair:
        bypass.finish()
        clusters.drop(bypass.database, bypass.cluster)
    return seconds, records


def _store_frame(bypass: Bypass, partition: int, with_aggregates: bool) -> tuple[float, float]:
    """Takes checkpoints as often as a worker does. Returns the CPU seconds of worker and server."""
    processor = bypass.processors[partition]
    no_aggregates = patch.multiple(aggregates, observe=lambda *_: None, totals=lambda _: {})
    with nullcontext() if with_aggregates else no_aggregates:
        before, own_s = _server_s(bypass.database), time.process_time()
        bypass.work(partition)
        if processor.work_since_checkpoint >= max(
            MIN_RECORDS_PER_CHECKPOINT, RECORDS_PER_LIVE_TASK * processor.live_tasks
        ):
            bypass.save(partition)
        own_s = time.process_time() - own_s
    return own_s, sum(max(seconds - before.get(pid, 0), 0) for pid, seconds in _server_s(bypass.database).items())


def _server_s(database: Database) -> dict[int, float]:
    """Of the sessions on this database, but for the one that asks."""
    query = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    with database.engine.connect() as connection:
        pids = connection.exec_driver_sql(f"{query} AND backend_type = 'client backend'").scalars()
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
def _databases() -> Iterator[list[Database]]:
    with tempfile.TemporaryDirectory() as home, local_postgres(Path(home)) as url:
        with psycopg.connect(url, autocommit=True) as admin:
            admin.execute("CREATE DATABASE other")
        yield [Database(url), Database(f"{url.rpartition('/')[0]}/other")]


if __name__ == "__main__":
    app()
