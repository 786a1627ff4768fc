"""Tests the `right_sizing` view on later usage, beside the rules of Kubernetes' VPA and of KRR.

    python -m bench.sizing TRACE [--from 1500000] [--until TIME]

The trace is stored six hours at a time. After each part every rule recommends, from the past alone, for each job that
has a day of history. A recommendation is held against all of that job's windows in the next 24 hours.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from foreshock.services.postgres import local_postgres
from records.codes import Kind
from records.policy import Policy
from records.schema import DAY_US, HOUR_US, concat, moves_clock
from replay.routing import Router
from replay.trace import Selection, open_trace, parse_time, read
from storage import clusters, ownership
from storage.database import Database
from storage.migrate import migrate
from storage.rows import Batch
from storage.writer import Writer
from streams.aggregates import Memory, observe, totals

EVERY_US = 6 * HOUR_US
HELD_US = DAY_US
VPA_HISTORY_US, KRR_HISTORY_US = 8 * DAY_US, 14 * DAY_US
OVERRUN_BY = {"cpu": "cpu_avg", "memory": "memory_peak"}


def quantile(values: pd.Series, share: float, weights: pd.Series) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def vpa(past: pd.DataFrame) -> dict[str, float]:
    """The 90th percentile times 1.15, with a half-life of 24 hours; of the daily peaks, for memory."""
    past = past[past["age_us"] < past["age_us"].min() + VPA_HISTORY_US]
    peaks = past["memory_peak"].groupby(past["age_us"] // DAY_US).max()
    return {
        "cpu": 1.15 * quantile(past["cpu_avg"], 0.9, past["length_us"] * 0.5 ** (past["age_us"] / DAY_US)),
        "memory": 1.15 * quantile(peaks, 0.9, 0.5 ** peaks.index.to_series()),
    }


def krr(past: pd.DataFrame) -> dict[str, float]:
    """The 95th percentile of CPU, and peak memory times 1.15."""
    past = past[past["age_us"] < past["age_us"].min() + KRR_HISTORY_US]
    return {"cpu": quantile(past["cpu_avg"], 0.95, past["length_us"]), "memory": 1.15 * past["memory_peak"].max()}


def views(records: pa.Table, times_us: range) -> Iterator[tuple[int, pd.DataFrame]]:
    """Stores the records' totals as a worker does, and yields the view as it stands at each time."""
    with tempfile.TemporaryDirectory() as home, local_postgres(Path(home)) as url:
        migrate(database := Database(url))
        cluster = clusters.ensure(database, "bench", "bench", "UTC", 1)
        ownership.register(database, "frames", "bench", {0: range(0)})
        memory, first = Memory(), 0
        with closing(Writer(database, ownership.claim(database, "frames", 0))) as writer:
            for offset, now_us in enumerate(times_us):
                last = int(np.searchsorted(records["time_us"].to_numpy(), now_us, "right"))
                added = totals(observe(memory, records[first:last], now_us, Policy()))
                writer.commit(range(offset, offset + 1), Batch(cluster, totals=added))
                first = last
                yield now_us, pd.read_sql("SELECT * FROM right_sizing", database.engine, index_col="job")


def trials(records: pa.Table, from_us: int) -> Iterator[dict]:
    windows = records.filter(pc.field("kind") == int(Kind.USAGE)).to_pandas()
    windows = windows.dropna(subset=["cpu_avg", "memory_avg", "memory_peak"])
    windows["length_us"] = windows["time_us"] - windows["start_us"]
    times_us = range(-(-from_us // EVERY_US) * EVERY_US, windows["time_us"].max(), EVERY_US)
    for now_us, view in views(records, times_us):
        for job, own in windows.assign(age_us=now_us - windows["time_us"]).groupby("job"):
            past, later = own[own["age_us"] >= 0], own[own["age_us"].between(-HELD_US, -1)]
            if later.empty or not past["age_us"].max() >= DAY_US or job not in view.index:
                continue
            row = view.loc[job]
            rules = {
                "Foreshock": {resource: row[f"{resource}_recommended"] for resource in OVERRUN_BY},
                "VPA": vpa(past),
                "KRR": krr(past),
                "current request": {resource: row[f"{resource}_request"] for resource in OVERRUN_BY},
            }
            for rule, requests in rules.items():
                for resource, request in requests.items():
                    risk = row[f"{resource}_overrun_risk"] if rule == "Foreshock" else np.nan
                    yield {"resource": resource, "rule": rule, "job": job} | held(later, resource, request, risk)


def held(later: pd.DataFrame, resource: str, request: float, risk: float) -> dict[str, float]:
    used, length_us = later[f"{resource}_avg"], later["length_us"]
    over = later[OVERRUN_BY[resource]] > request
    hours_over = over.groupby((later["time_us"] - 1) // HOUR_US).any()
    return {
        "used": (used * length_us).sum(),
        "slack": ((request - used).clip(lower=0) * length_us).sum(),
        "time": length_us.sum(),
        "time_over": length_us[over].sum(),
        "time_expected": risk * length_us.sum(),
        "hours": len(hours_over),
        "hours_over": hours_over.sum(),
        "hours_expected": risk * len(hours_over),
    }


def report(results: pd.DataFrame) -> None:
    for keys in (["resource", "rule"], ["resource", "job", "rule"]):
        sums = results.groupby(keys).sum(numeric_only=True)
        shares = {"slack % of use": sums["slack"] / sums["used"], "overrun % of time": sums["time_over"] / sums["time"]}
        print((100 * pd.DataFrame(shares)).round(3).to_string(), end="\n\n")
    ours = results[results["rule"] == "Foreshock"].groupby("resource").sum(numeric_only=True)
    for resource, unit in (("cpu", "time"), ("memory", "hours")):
        expected, found = (
            ours.loc[resource, f"{unit}_{part}"] / ours.loc[resource, unit] for part in ("expected", "over")
        )
        print(f"{resource}_overrun_risk said {expected:.2%} of {unit}; it was {found:.2%}.")
    print(f"{len(results) // 8:,} recommendations for {results['job'].nunique()} jobs.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--from", dest="start", default="1500000", help="the first time at which to recommend")
    parser.add_argument("--until", help="leave out the records from this time on")
    arguments = parser.parse_args()
    trace = open_trace(arguments.trace)
    with read(trace, Selection(until_us=arguments.until and parse_time(arguments.until, trace))) as ordered:
        records = Router().route(concat(list(ordered.batches())))
    report(pd.DataFrame(trials(records.filter(moves_clock(records)), parse_time(arguments.start, trace))))


if __name__ == "__main__":
    main()
