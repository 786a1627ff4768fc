"""A partition's state as bytes, cut into chunks that fit in Kafka messages.

Version 1 is one zstd stream of `.npy` arrays. The first holds a JSON index of the others.
"""

import json
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.lib.format import read_array, write_array

from records.errors import ForeshockError
from streams.aggregates import Memory
from streams.state import State

VERSION = 1
CHUNK_BYTES = 512 << 10
_MEMORY = "aggregates."


@dataclass
class ClusterState:
    """One cluster's state on one partition. Records with a `seq` below `through` are already in it."""

    through: int = 0
    clock_us: int = 0
    state: State = field(default_factory=State)
    memory: Memory = field(default_factory=Memory)

    def arrays(self) -> dict[str, np.ndarray]:
        return self.state.arrays() | {_MEMORY + name: array for name, array in self.memory.arrays().items()}

    @classmethod
    def from_arrays(cls, through: int, clock_us: int, arrays: dict[str, np.ndarray]) -> "ClusterState":
        own = {name.removeprefix(_MEMORY): array for name, array in arrays.items() if name.startswith(_MEMORY)}
        return cls(through, clock_us, State.from_arrays(arrays), Memory.from_arrays(own))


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
