"""The cluster that a report is about."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

import pandas as pd
from psycopg import sql

from foreshock.report.snapshot import Snapshot
from replay.simulator.tables import PLATFORM_NAMES
from storage.clusters import choose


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


def is_simulated(name: str, platforms: Iterable[str | None]) -> bool:
    """The simulator's platforms have the same random names in every trace, whatever the cluster is called."""
    return name == "simulated" or not set(PLATFORM_NAMES.to_pylist()).isdisjoint(platforms)


def find_subject(stored: Snapshot, name: str | None) -> Subject:
    """Without a name, takes the only cluster. Raises ForeshockError, listing those that there are."""
    clusters = stored.rows("SELECT * FROM clusters ORDER BY cluster")
    name = choose([*clusters["cluster"]], name, "to report on")
    (row,) = clusters[clusters["cluster"] == name].itertuples()
    platforms = stored.rows(sql.SQL(_PLATFORMS).format(name).as_string())["platform"]
    first_at, clock = (None if pd.isna(time) else time for time in (row.first_at, row.clock))
    rejects = stored.rows(sql.SQL(_REJECTS).format(name).as_string())["count"].item()
    return Subject(name, row.source, row.records, rejects, first_at, clock, is_simulated(name, platforms))
