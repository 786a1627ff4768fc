"""A partition's state as bytes, cut into chunks that fit in Kafka messages.

It is one zstd stream of `.npy` arrays, the first of which holds a JSON index of the others. Version 1 has no arrays for
the machines, the detectors and the labels, which then start afresh.
"""

import json
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.lib.format import read_array, write_array

from records.errors import ForeshockError
from streams.aggregates import Memory
from streams.detectors import Detectors
from streams.labels import Labels
from streams.machines import Machines
from streams.state import State

VERSION = 2
CHUNK_BYTES = 512 << 10


@dataclass
class ClusterState:
    """One cluster's state on one partition. Records with a `seq` below `through` are already in it."""

    through: int = 0
    clock_us: int = 0
    state: State = field(default_factory=State)
    memory: Memory = field(default_factory=Memory)
    detectors: Detectors = field(default_factory=Detectors.fresh)
    labels: Labels = field(default_factory=Labels)
    silent_us: int = 0
    """How much of the source's silence has been allowed for."""
    machines: Machines = field(default_factory=Machines)

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {"": self.state.arrays(), "aggregates.": self.memory.arrays(), "detectors.": self.detectors.arrays()}
        parts |= {"labels.": self.labels.arrays(), "source.": {"silent_us": np.array([self.silent_us])}}
        parts |= {"machines.": self.machines.arrays()}
        return {prefix + name: array for prefix, part in parts.items() for name, array in part.items()}

    @classmethod
    def from_arrays(cls, through: int, clock_us: int, arrays: dict[str, np.ndarray]) -> "ClusterState":
        def part(prefix: str) -> dict[str, np.ndarray]:
            return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

        memory, detectors = Memory.from_arrays(part("aggregates.")), Detectors.from_arrays(part("detectors."))
        labels, silent_us = Labels.from_arrays(part("labels.")), int(arrays.get("source.silent_us", [0])[0])
        machines = Machines.from_arrays(part("machines."))
        return cls(through, clock_us, State.from_arrays(arrays), memory, detectors, labels, silent_us, machines)


def dump(clusters: dict[int, ClusterState]) -> list[memoryview]:
    arrays = {cluster_id: held.arrays() for cluster_id, held in clusters.items()}
    index = [[cluster_id, held.through, held.clock_us, [*arrays[cluster_id]]] for cluster_id, held in clusters.items()]
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, "zstd") as stream:
        write_array(stream, np.frombuffer(json.dumps({"version": VERSION, "clusters": index}).encode(), np.uint8))
        for named in arrays.values():
            for array in named.values():
                write_array(stream, array, allow_pickle=False)
    packed = memoryview(sink.getvalue())
    return [packed[start : start + CHUNK_BYTES] for start in range(0, len(packed), CHUNK_BYTES)]


def load(chunks: list[bytes]) -> dict[int, ClusterState]:
    with pa.CompressedInputStream(pa.BufferReader(b"".join(chunks)), "zstd") as stream:
        index = json.loads(read_array(stream).tobytes())
        if index["version"] > VERSION:
            raise ForeshockError(f"A checkpoint has version {index['version']}, and this worker reads up to {VERSION}.")
        return {
            cluster_id: ClusterState.from_arrays(through, clock_us, {name: read_array(stream) for name in names})
            for cluster_id, through, clock_us, names in index["clusters"]
        }
