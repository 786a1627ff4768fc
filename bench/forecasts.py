"""Measures forecasts on jobs that training left out, and `memory_exhaustion` alerts on simulated clusters.

    python -m bench.forecasts jobs TRACE [--until 1500000]
    python -m bench.forecasts leaks [--seeds 200 210] [--plain]

`jobs` trains a new network on the trace up to --until, once with all jobs and once without each. The first is scored
on the later windows and the others on all windows of their missing job. `leaks` runs the step with the starter model,
and with --plain alerts instead whenever peak memory is at 90% of the limit.
"""

import argparse
import tempfile
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from foreshock.offline import Replay
from models.file import Model
from models.forecast import HISTORY_WINDOWS, HORIZON_WINDOWS, Forecast, Forecaster
from models.scaling import MEMORY_PEAK, PAIRED
from records.codes import Kind
from records.schema import AFTER_TRACE_US, MEASURES, MINUTE_US, concat
from replay.simulator import simulate
from replay.trace import Selection, open_trace, parse_time, read

NOTICE_US = 15 * MINUTE_US


def read_series(path: Path) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Returns a trace's windows, each with the history that it ends and the windows that follow it without a gap."""
    with read(open_trace(path), Selection()) as ordered:
        usage = concat([batch.filter(pc.field("kind") == int(Kind.USAGE)) for batch in ordered.batches()])
    windows = usage.to_pandas().reindex(columns=["job", "task", "start_us", "time_us", *MEASURES])
    windows = windows.sort_values(["job", "task", "start_us"], ignore_index=True)
    histories, futures = [], []
    for _, task in windows.groupby(["job", "task"], sort=False):
        margins = ((HISTORY_WINDOWS - 1, HORIZON_WINDOWS), (0, 0))
        values = np.pad(task[list(MEASURES)].to_numpy(np.float32), margins, constant_values=np.nan)
        series = sliding_window_view(values, HISTORY_WINDOWS + HORIZON_WINDOWS, axis=0).transpose(0, 2, 1)
        follows = np.pad((task["start_us"] == task["time_us"].shift()).to_numpy()[1:], (0, HORIZON_WINDOWS))
        unbroken = sliding_window_view(follows, HORIZON_WINDOWS).cumprod(axis=1)
        histories.append(series[:, :HISTORY_WINDOWS])
        futures.append(np.where(unbroken[:, :, None], series[:, HISTORY_WINDOWS:], np.float32("nan")))
    return windows, np.concatenate(histories), np.concatenate(futures)


def judge(forecaster: Forecaster, history: np.ndarray, future: np.ndarray) -> dict[str, float]:
    """Returns mean absolute errors over the last value's, and the bound's coverage, where the history is full."""
    scored = ~np.isnan(history[:, 0, 0]) & ~np.isnan(future[:, 0, 0])
    history, future = history[scored], future[scored]
    forecast = forecaster.predict(history)
    errors, plain = (np.abs(guess - future[:, 0])[:, :PAIRED].sum(axis=0) for guess in (forecast.next, history[:, -1]))
    covered = np.fmax.reduce(future[:, :, MEMORY_PEAK], axis=1) <= forecast.memory_bound
    ratios = dict(zip(MEASURES[:PAIRED], errors / plain, strict=True))
    return {"windows": len(history), **ratios, "mean": np.mean(errors / plain), "coverage": covered.mean()}


def left_out_jobs(path: Path, until: str) -> pd.DataFrame:
    windows, history, future = read_series(path)
    until_us = parse_time(until, open_trace(path))
    horizon_end_us = windows.groupby(["job", "task"])["time_us"].shift(-HORIZON_WINDOWS)
    early = horizon_end_us <= until_us
    splits = {"later windows": (early, windows["start_us"] >= until_us)}
    for job in windows["job"].unique():
        splits[f"job {job}"] = (early & (windows["job"] != job), windows["job"] == job)
    rows = {
        name: judge(Forecaster.fit(history[learned], future[learned]), history[scored], future[scored])
        for name, (learned, scored) in splits.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def leak_counts(seed: int, model: Model) -> dict[str, int]:
    """An alert is true if a task of its job leaked while it was open. A failure is announced if its job's alert was
    open 15 minutes before it."""
    with tempfile.TemporaryDirectory() as folder:
        simulate(Path(folder), 2000, 12, seed)
        zero_us = open_trace(Path(folder)).zero_us
        leaks = pd.read_parquet(Path(folder, "truth", "leaks.parquet"))
        changes = [change for results in Replay(model).run_trace(Path(folder)) for change in results.alerts]
    spans = {
        change.id: (
            int(change.subject),
            change.opened_us - zero_us,
            change.time_us - zero_us if change.change == "resolved" else AFTER_TRACE_US,
        )
        for change in changes
        if change.kind == "memory_exhaustion"
    }
    alerts = pd.DataFrame(spans.values(), columns=["collection_id", "opened", "closed"])
    pairs = alerts.reset_index(names="alert").merge(leaks.reset_index(names="leak"))
    true = pairs[(pairs["onset_time"] <= pairs["closed"]) & ~(pairs["end_time"] < pairs["opened"])]
    announced = pairs[(pairs["failure_time"] - NOTICE_US).between(pairs["opened"], pairs["closed"])]
    firsts = leaks.dropna(subset="failure_time").groupby("collection_id")["failure_time"].idxmin()
    return {
        "alerts": len(alerts),
        "true alerts": true["alert"].nunique(),
        "alerted jobs": alerts["collection_id"].nunique(),
        "truly alerted jobs": true["collection_id"].nunique(),
        "failures": leaks["failure_time"].count(),
        "announced failures": announced["leak"].nunique(),
        "first failures": len(firsts),
        "announced first failures": firsts.isin(announced["leak"]).sum(),
    }


def near_limit(history: np.ndarray, _forecast: Forecast, limit: np.ndarray, _job_failed: np.ndarray) -> np.ndarray:
    return np.where(history[:, -1, MEMORY_PEAK] >= 0.9 * limit, np.float32(1), np.float32("inf"))


def leak_alerts(seeds: range, plain: bool) -> pd.DataFrame:
    with patch("streams.scoring.windows_left", near_limit) if plain else nullcontext():
        counts = pd.DataFrame(leak_counts(seed, Model.starter()) for seed in seeds).sum()
    wholes, parts = counts.iloc[::2], counts.iloc[1::2]
    return pd.DataFrame({"count": parts, "of": wholes.to_numpy(), "share": parts / wholes.to_numpy()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    jobs = commands.add_parser("jobs")
    jobs.add_argument("trace", type=Path)
    jobs.add_argument("--until", default="1500000")
    leaks = commands.add_parser("leaks")
    leaks.add_argument("--seeds", type=int, nargs=2, default=(200, 210), metavar=("FROM", "TO"))
    leaks.add_argument("--plain", action="store_true")
    args = parser.parse_args()
    if args.command == "jobs":
        table = left_out_jobs(args.trace, args.until)
    else:
        table = leak_alerts(range(*args.seeds), args.plain)
    print(table.to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
