"""A run of frames: those that are scored alike, and whose results share one transaction.

Counting and storing a small live frame costs as much as scoring it. So the results of several are gathered, unless
there is an alert among them.
"""

import time
from dataclasses import dataclass, field

import pyarrow as pa

from records.frames import Frame, Header
from records.results import Results
from storage.clusters import LIVE, Cluster

GATHER_S = 0.25
MOST_GATHERED = 8192


@dataclass
class Run:
    likeness: tuple
    cluster: Cluster
    header: Header
    """The first frame's."""
    published_s: float
    end: int = 0
    """The offset after its last frame."""
    flush: bool = False
    records: list[pa.Table] = field(default_factory=list)
    results: list[Results] = field(default_factory=list)
    began_s: float = field(default_factory=time.monotonic)

    def add(self, frames: tuple[Frame, ...], end: int, records: pa.Table, results: Results) -> None:
        self.end = end
        self.flush |= any(frame.header.flush for frame in frames)
        self.records.append(records)
        self.results.append(results)

    def can_wait(self) -> bool:
        """A replay's cannot: at each refit, it waits for them to be stored."""
        if self.cluster.source != LIVE or self.flush or self.results[-1].alerts:
            return False
        return sum(map(len, self.records)) < MOST_GATHERED and time.monotonic() < self.began_s + GATHER_S
