"""The cluster that a report is about."""

from dataclasses import dataclass, replace
from datetime import datetime

import pandas as pd
from psycopg import sql

from foreshock.report.snapshot import Snapshot
from records.errors import ForeshockError
from replay.simulator.tables import PLATFORM_NAMES


@dataclass(frozen=True)
class Units:
    """`cpu`, `memory` and `disk` label axes. `*_hours` also follow a number in a sentence."""

    cpu: str
    memory: str
    disk: str
    cpu_hours: str
    memory_hours: str
    meaning: str

    def of(self, quantity: str) -> str:
        return getattr(self, quantity)


_MACHINES = Units(
    cpu="machines",
    memory="machines",
    disk="machines",
    cpu_hours="machine-hours",
    memory_hours="machine-hours",
    meaning="CPU, memory and disk are in machines: 1 is all that the largest machine has.",
)
_ABSOLUTE = Units("cores", "bytes", "bytes", "core-hours", "byte-hours", "CPU is in cores, memory and disk in bytes.")
_ALIBABA = replace(
    _MACHINES,
    cpu="cores",
    cpu_hours="core-hours",
    meaning="CPU is in cores. Memory and disk are in machines: 1 is all that the largest machine has. If the trace had "
    "no batch_instance table, a batch task counts with the request of one of its instances.",
)
_UNKNOWN = Units("units", "units", "units", "unit-hours", "unit-hours", "Resources are in the source's own units.")
UNITS = {"google": _MACHINES, "alibaba": _ALIBABA, "live": _ABSOLUTE, "slurm": _ABSOLUTE}
"""By the first word of a cluster's source."""

_PLATFORMS = "SELECT DISTINCT platform FROM machine_platforms WHERE cluster = {}"
_REJECTS = "SELECT count(*) FROM rejects WHERE cluster = {}"


@dataclass(frozen=True)
class Subject:
    name: str
    source: str
    records: int
    rejects: int
    first_at: datetime | None
    clock: datetime | None
    simulated: bool

    @property
    def units(self) -> Units:
        return UNITS.get(self.source.partition("-")[0], _UNKNOWN)


def find_subject(stored: Snapshot, name: str | None) -> Subject:
    """Without a name, takes the only cluster. Raises ForeshockError, listing those that there are."""
    clusters = stored.rows("SELECT * FROM clusters ORDER BY cluster")
    if clusters.empty:
        raise ForeshockError("Nothing is stored yet. Replay a trace with `foreshock run`.")
    chosen = clusters if name is None else clusters[clusters["cluster"] == name]
    if len(chosen) != 1:
        problem = "Name the cluster to report on" if name is None else f"There is no cluster named {name!r}"
        raise ForeshockError(f"{problem}. The database holds: {', '.join(clusters['cluster'])}.")
    (row,) = chosen.itertuples()
    # The simulator's platforms have the same random names in every trace, whatever the cluster is called.
    platforms = stored.rows(sql.SQL(_PLATFORMS).format(row.cluster).as_string())["platform"]
    simulated = row.cluster == "simulated" or platforms.isin(PLATFORM_NAMES.to_pylist()).any()
    first_at, clock = (None if pd.isna(time) else time for time in (row.first_at, row.clock))
    rejects = stored.rows(sql.SQL(_REJECTS).format(row.cluster).as_string())["count"].item()
    return Subject(row.cluster, row.source, row.records, rejects, first_at, clock, bool(simulated))
