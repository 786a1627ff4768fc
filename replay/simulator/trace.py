"""Simulates a cluster zone by zone and writes it to a folder.

Zones are independent, each with its own machines and owners and about a million windows at the most, so memory does not
grow with size. A job has at most a sixteenth of its zone's tasks. A machine goes away, and goes bad, once at the most.
One lasting service shows each behaviour early, so that 200 tasks for 3 hours nearly always hold them all.
"""

import math
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from records.errors import ForeshockError
from replay.simulator.clock import HOUR_S, START_S, WINDOW_S
from replay.simulator.files import write_json, write_parquet
from replay.simulator.tables import shards
from replay.simulator.truth import truth_tables
from replay.simulator.zone import simulate_zone

MOST_TASKS = 10_000_000
MOST_HOURS = 31 * 24
ZONE_WINDOWS = 1_000_000
"""About the most usage windows that are in memory at once."""

ZONE_TASKS = 50_000
TRUTH_VERSION = "1"


@dataclass(frozen=True)
class Summary:
    """The number of rows written to each table of the trace and of the truth."""

    rows: dict[str, int]
    truth_rows: dict[str, int]


def simulate(folder: Path, tasks: int = 2000, hours: float = 12, seed: int = 0, *, json_lines: bool = False) -> Summary:
    """Writes a trace with about `tasks` live tasks to `folder`, and its ground truth to `folder/truth`.

    The same arguments give the same data. `hours` is rounded up to whole windows.
    Raises ForeshockError if an argument is out of range, or the folder holds files or cannot be written.
    """
    if not 1 <= tasks <= MOST_TASKS:
        raise ForeshockError(f"tasks must be from 1 to {MOST_TASKS:,}, not {tasks:,}")
    if not 0 < hours <= MOST_HOURS:
        raise ForeshockError(f"hours must be above 0 and at most {MOST_HOURS}, not {hours:g}")
    if seed < 0:
        raise ForeshockError(f"seed must be 0 or more, not {seed}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise ForeshockError(f"{folder} already holds files: choose a new or empty folder")
        (folder / "truth").mkdir()
        return _write(folder, tasks, max(1, math.ceil(round(hours * HOUR_S) / WINDOW_S)), seed, json_lines)
    except OSError as error:
        raise ForeshockError(f"cannot write a trace to {folder}: {error.strerror or error}") from error


def _write(folder: Path, tasks: int, steps: int, seed: int, json_lines: bool) -> Summary:
    write_shard = write_json if json_lines else write_parquet
    zones = math.ceil(max(tasks * steps / ZONE_WINDOWS, tasks / ZONE_TASKS))
    files: Counter[str] = Counter()
    rows: Counter[str] = Counter()
    truth_rows: Counter[str] = Counter()
    writers: dict[str, pq.ParquetWriter] = {}
    with ExitStack() as open_files:
        for number in range(zones):
            rng = np.random.default_rng([seed, number])
            zone = simulate_zone(rng, number, tasks // zones, START_S + steps * WINDOW_S)
            for name, shard in shards(rng, zone):
                write_shard(shard, folder / f"{name}-{files[name]:012d}")
                files[name] += 1
                rows[name] += len(shard)
            for name, table in truth_tables(zone).items():
                if name not in writers:
                    schema = table.schema.with_metadata({"version": TRUTH_VERSION})
                    path = folder / "truth" / f"{name}.parquet"
                    writers[name] = open_files.enter_context(pq.ParquetWriter(path, schema))
                writers[name].write_table(table)
                truth_rows[name] += len(table)
            del zone  # Or two zones would be in memory while the next one is made.
    return Summary(dict(rows), dict(truth_rows))
