"""All that one partition knows of one cluster, and the order in which its steps take a frame."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from models.file import Model
from records.frames import Frame, Silence
from records.policy import Policy
from records.results import Results
from streams import machines
from streams.aggregates import Memory
from streams.detectors import Detectors, Sight
from streams.labels import Labels
from streams.machines import Machines
from streams.state import State
from streams.step import step

NO_SILENCE = Silence()

_PARTS: dict[str, Any] = {"aggregates.": Memory, "detectors.": Detectors, "labels.": Labels, "machines.": Machines}


@dataclass
class ClusterState:
    """Records with a `seq` below `through` are already in it."""

    through: int = 0
    clock_us: int = 0
    silent_us: int = 0
    """How much of the source's silence has been allowed for."""
    state: State = field(default_factory=State)
    memory: Memory = field(default_factory=Memory)
    detectors: Detectors = field(default_factory=Detectors.fresh)
    labels: Labels = field(default_factory=Labels)
    machines: Machines = field(default_factory=Machines)

    def admit(self, frame: Frame) -> list[pa.Table]:
        """Returns the records that are new, by family and by machine: a restarted producer sends some again."""
        both = frame.records, frame.by_machine
        fresh = [sent[sent["seq"].to_numpy().searchsorted(self.through) :] for sent in both]
        self.through = max(self.through, frame.header.through)
        self.clock_us = max(self.clock_us, frame.header.clock_us)
        return fresh

    def advance(
        self,
        records: pa.Table,
        by_machine: pa.Table,
        model: Model | None,
        policy: Policy,
        silence: Silence = NO_SILENCE,
        speaks_for: str = "",
    ) -> Results:
        """Takes the records up to `clock_us` through the tasks step, the detectors and the machines step.

        One partition `speaks_for` the cluster of that name, and raises the alerts that are about all of it.
        """
        gap_us = max(silence.total_us - self.silent_us, 0)
        self.state.alerts.postpone(gap_us)
        self.machines.postpone(gap_us, self.silent_us)
        self.silent_us += gap_us
        results = step(self.state, records, self.clock_us, model, policy)
        told = silence if speaks_for else None
        sight = Sight(records, by_machine, self.clock_us, policy, self.state.recall, gap_us, speaks_for, told)
        results.alerts[:] = self.labels.attach(results.alerts + self.detectors.observe(sight), records, self.state)
        return machines.step(self.machines, by_machine, self.clock_us, model, policy).added_to(results)

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = self.state.arrays() | {"source.silent_us": np.array([self.silent_us])}
        parts = self.memory.arrays(), self.detectors.arrays(), self.labels.arrays(), self.machines.arrays()
        for prefix, part in zip(_PARTS, parts, strict=True):
            arrays |= {prefix + name: array for name, array in part.items()}
        return arrays

    @classmethod
    def from_arrays(cls, through: int, clock_us: int, arrays: dict[str, np.ndarray]) -> "ClusterState":
        """A part of which nothing was saved starts afresh."""
        parts = [
            kind.from_arrays({name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)})
            for prefix, kind in _PARTS.items()
        ]
        return cls(through, clock_us, int(arrays.get("source.silent_us", [0])[0]), State.from_arrays(arrays), *parts)
