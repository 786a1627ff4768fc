"""Measures the reading of Alibaba's 2018 format, on random rows in its published layout: python -m bench.alibaba."""

import resource
import tempfile
import time
from pathlib import Path
from typing import Literal

from bench import rig
from replay.duck import connect
from replay.trace import open_trace, read

QUERIES = {
    "container_meta": """SELECT 'c_' || i, 'm_' || i % 500, 0, 'app_' || i // 10, 'started', 400, 400, 1.56
        FROM range({rows} // 5000 + 1) t(i)""",
    "container_usage": """SELECT 'c_' || i // 5000, 'm_' || i // 5000 % 500, i % 5000 * 20, hash(i) % 100,
        hash(i, 1) % 100, 1 + hash(i) % 97 / 100, 0.5, 1, 0.2, 0.2, 4 FROM range({rows}) t(i)""",
    "batch_task": """SELECT 'M' || i % 4, 25, 'j_' || i // 4, 1, 'Terminated', 1 + hash(i // 4) % 99000,
        400 + hash(i // 4) % 99000, 100, 0.3 FROM range({rows} // 25) t(i)""",
    "batch_instance": """SELECT 'ins_' || i, 'M' || i // 25 % 4, 'j_' || i // 100, 1, 'Terminated',
        1 + hash(i // 100) % 99000 + i % 50 AS start, start + hash(i) % 300, 'm_' || hash(i) % 500, 1, 1,
        hash(i) % 100, 100, 0.1, 0.2 FROM range({rows}) t(i)""",
}


def measure(tables: list[str], rows: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        with connect() as duck:
            for table in tables:
                duck.sql(QUERIES[table].format(rows=rows)).to_csv(f"{folder}/{table}.csv", header=False)
        started_s = time.process_time()
        with read(open_trace(Path(folder))) as ordered:
            records = sum(map(len, ordered.batches()))
        spent_s = time.process_time() - started_s
    peak_gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    rates = f"{rows / spent_s:,.0f} rows and {records / spent_s:,.0f} records per CPU second"
    return f"{records:,} records: {rates}, {peak_gib:.1f} GiB"


def main(work: Literal["container", "batch"], rows: int = 5_000_000) -> None:
    """Read and order random rows of Alibaba's 2018 tables of containers, or of batch work."""
    print(measure([table for table in QUERIES if table.startswith(work)], rows))


if __name__ == "__main__":
    rig.run(main)
