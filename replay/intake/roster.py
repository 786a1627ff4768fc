"""The live clusters, and which of them each record belongs to."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from records.codes import Kind
from records.errors import ForeshockError
from records.sender import Sender
from replay.intake.holding import only
from replay.intake.rejects import refuse
from replay.intake.stream import Setup, Stream
from storage import clusters, intake
from storage.clusters import LIVE, Cluster
from storage.intake import Tally

MOST_CLUSTERS = 100
UNKNOWN = "(unknown)"
"""The cluster that carries the rejects that belong to no live one."""


class Roster:
    def __init__(self, setup: Setup, sender: Sender) -> None:
        self.streams: dict[str, Stream] = {}
        self._setup, self._sender = setup, sender
        tallies = intake.tallies(setup.database)
        for cluster in clusters.every(setup.database):
            if cluster.source == LIVE:
                self._open(cluster, tallies.get(cluster.id))

    def hold(self, records: pa.Table) -> None:
        """Gives each record to its cluster's holding. A usable record creates its cluster."""
        usable = records["cluster"].filter(pc.not_equal(records["kind"], Kind.REJECT))
        refused: dict[str, list[str]] = {}
        for name in pc.unique(usable).to_pylist():
            if reason := self._admit(name):
                refused.setdefault(reason, []).append(name)
        for reason, names in refused.items():
            records = refuse(records, pc.is_in(records["cluster"], pa.array(names)).combine_chunks(), reason)
        names = [*self.streams]
        homes = pc.index_in(records["cluster"], pa.array(names, pa.string())).fill_null(-1).to_numpy()
        for home in np.unique(homes).tolist():
            stream = self.streams[names[home]] if home >= 0 else self.streams.get(UNKNOWN) or self._create(UNKNOWN)
            if stream:
                stream.holding.add(only(records, homes == home))

    def dropped(self) -> list[str]:
        """Returns the names of the clusters that have been dropped since they were opened."""
        existing = {cluster.id for cluster in clusters.every(self._setup.database)}
        return [name for name, stream in self.streams.items() if stream.cluster.id not in existing]

    def _admit(self, name: str) -> str | None:
        """Returns why the cluster takes no records, if so."""
        if name == UNKNOWN or not name.isprintable():
            return f"a cluster's name must be printable, and not {UNKNOWN}"
        if name in self.streams:
            return None
        if len(self.streams) - (UNKNOWN in self.streams) >= MOST_CLUSTERS:
            return f"there are {MOST_CLUSTERS} live clusters already, which is the limit"
        return None if self._create(name) else "its cluster holds a replayed trace; choose another name"

    def _create(self, name: str) -> Stream | None:
        cluster = clusters.ensure(self._setup.database, name, LIVE, "UTC", self._setup.partitions)
        if cluster.source != LIVE and name == UNKNOWN:
            raise ForeshockError(f"Intake needs the name {UNKNOWN} for its rejects. Drop the cluster of that name.")
        return self._open(cluster, None) if cluster.source == LIVE else None

    def _open(self, cluster: Cluster, tally: Tally | None) -> Stream:
        self.streams[cluster.name] = Stream(self._setup, self._sender, cluster, tally or Tally(cluster.id))
        return self.streams[cluster.name]
