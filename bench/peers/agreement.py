"""Compares the rows that a peer stored with Foreshock's."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bench.peers.results import FORECAST_NAMES
from bench.peers.topic import CLUSTER
from tests.sites import Site

RISK_TOLERANCE = 0.001
FORECAST_TOLERANCE = 1e-4
LEAST_SHARE = 0.99
"""The step counts in 32 bits and the peers in 64, which now and then takes a tree down its other branch."""

COMPARED_ROWS = 300_000
TERMS = (
    f"Counts must be equal. Values must agree in {LEAST_SHARE:.0%} of rows: risks within {RISK_TOLERANCE}, forecasts "
    f"within {FORECAST_TOLERANCE:.2%}, the rest exactly. Of a large table, some {COMPARED_ROWS:,} rows are compared, "
    "of tasks picked by hash. The risk of a window that is cut short is not: it repeats its run's last risk, which "
    "may be from a rescore."
)

_OWN_SCORES = ", ".join(f"case when cut_short then null else {name} end as {name}" for name in ("risk", "knn_outcome"))
_TABLES = {
    "task_events": ("job, task", "type, run is null as run, last_window is null as last_window, risk, knn_outcome"),
    "usage": ("job, task", f"run is null as run, memory_class, {_OWN_SCORES}, {', '.join(FORECAST_NAMES)}"),
    "job_events": ("job", "type, risk"),
    "meetings": None,
}


@dataclass(frozen=True)
class Check:
    what: str
    found: str
    passed: bool


def compare(site: Site, peer: str, published: int, whole: bool) -> list[Check]:
    """A peer that was not given the `whole` topic is compared on the jobs that it got."""

    def stored(table: str, cluster: str) -> str:
        jobs = " union ".join(f"select job from foreshock_data.{name} where cluster = '{peer}'" for name in _TABLES)
        return f"foreshock_data.{table} where cluster = '{cluster}'" + ("" if whole else f" and job in ({jobs})")

    checks, records = [], site.value(f"select count(*) from foreshock_data.machine_events where cluster = '{peer}'")
    for table, compared in _TABLES.items():
        expected, found = (site.value(f"select count(*) from {stored(table, name)}") for name in (CLUSTER, peer))
        checks.append(Check(f"{table}: rows", f"{found:,} of {expected:,}", found == expected))
        records += found if compared else 0
        if compared and found == expected > 0:
            subject, columns = compared
            names = ["time", *(column.split()[-1] for column in columns.split(", "))]
            picked = f"hashtext(concat({subject})) % {found // COMPARED_ROWS + 1} = 0 order by {subject}, seq"
            select = f"select extract(epoch from time)::float8, {columns} from"
            frames = (site.rows(f"{select} {stored(table, name)} and {picked}") for name in (CLUSTER, peer))
            for what, share in shares(*(pd.DataFrame(rows, columns=names) for rows in frames)):
                checks.append(Check(f"{table}: {what}", f"{share:.3%}", share >= LEAST_SHARE))
    return [*checks, Check("records stored", f"{records:,} of {published:,}", records == published)]


def shares(expected: pd.DataFrame, found: pd.DataFrame) -> Iterator[tuple[str, float]]:
    """Takes the same records in the same order. A row that has no value on either side is not counted."""
    groups = {
        "risk": (["risk"], {"rtol": 0, "atol": RISK_TOLERANCE}),
        "KNN outcome": (["knn_outcome"], {"rtol": 0, "atol": 0}),
        "forecasts": (FORECAST_NAMES, {"rtol": FORECAST_TOLERANCE, "atol": 0}),
    }
    scores = {name for names, _ in groups.values() for name in names}
    groups["join"] = ([name for name in found if name not in scores], {"rtol": 0, "atol": 0})
    for what, (names, tolerance) in groups.items():
        if names[0] in found:
            ours, theirs = (frame[names].astype(float).to_numpy() for frame in (expected, found))
            if (given := ~(np.isnan(ours) & np.isnan(theirs)).all(axis=1)).any():
                yield what, float(np.isclose(theirs, ours, **tolerance, equal_nan=True).all(axis=1)[given].mean())
