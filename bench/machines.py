"""The machines step's CPU, and its false alerts under real noise.

python -m bench.machines SIMULATED_TRACE TRACE_WITH_REAL_CPI
"""

import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from models.file import Model
from records.codes import Kind
from records.placement import on_machines
from records.policy import Policy
from records.schema import concat
from replay.trace import Selection, open_trace, read
from streams.machines import Findings, Machines, step

FEWEST_READINGS = 60


def narrow(path: str) -> pa.Table:
    with read(open_trace(Path(path)), Selection()) as ordered:
        return on_machines(concat([*ordered.batches()])).combine_chunks()


def play(records: pa.Table, frame_rows: int = 16_384) -> tuple[list[Findings], float]:
    """Returns the findings, and the microseconds of CPU for each frame."""
    state, model, policy = Machines(), Model.starter(), Policy()
    frames = [records.slice(first, frame_rows) for first in range(0, len(records), frame_rows)]
    clocks = [pc.coalesce(frame["arrived_us"], frame["time_us"])[-1].as_py() for frame in frames]
    began_s = time.process_time()
    found = [step(state, frame, clock_us, model, policy) for frame, clock_us in zip(frames, clocks, strict=True)]
    return found, (time.process_time() - began_s) * 1e6 / len(frames)


def with_cpi_of(records: pa.Table, real: pa.Table) -> pa.Table:
    """Gives each task a real task's readings, from a random place and back and forth, so that nobody harms it."""
    random, rows = np.random.default_rng(0), records.select(["job", "task", "cpi"]).to_pandas()
    readings = real.select(["job", "task", "cpi"]).drop_null().to_pandas().groupby(["job", "task"])["cpi"]
    series = [np.r_[cpi, cpi[::-1]] for _, cpi in readings if len(cpi) >= FEWEST_READINGS]

    def draw(own: np.ndarray) -> np.ndarray:
        return series[random.integers(len(series))].take(random.integers(1000) + np.arange(len(own)), mode="wrap")

    rows["cpi"] = rows.dropna().groupby(["job", "task"])["cpi"].transform(draw)
    return records.drop_columns("cpi").append_column("cpi", pa.array(rows["cpi"]))


def main(simulated: str, real: str) -> None:
    records = narrow(simulated)
    found, _ = play(with_cpi_of(records, narrow(real)))
    opened = sum(alert.change == "opened" for each in found for alert in each.alerts)
    print(f"real noise: {opened} alerts in {sum(len(each.windows) for each in found) / 288:.0f} machine-days")
    events = records.filter(pc.field("kind") != int(Kind.USAGE))
    for name, some in (("all", records), ("without CPI", records.drop_columns("cpi")), ("events alone", events)):
        found, frame_us = play(some)
        print(f"{name}: {frame_us * len(found) / len(some):.2f} µs a record")
    print(f"frames of 5 records: {play(records[:40_000], 5)[1]:.0f} µs a frame")


if __name__ == "__main__":
    main(*sys.argv[1:])
