"""A partition's state as bytes, cut into chunks that fit in Kafka messages.

It is one zstd stream of `.npy` arrays, the first of which holds a JSON index of the others. Version 1 has no arrays for
the machines, the detectors and the labels, which then start afresh.
"""

import json

import numpy as np
import pyarrow as pa
from numpy.lib.format import read_array, write_array

from records.errors import ForeshockError
from streams.cluster import ClusterState

VERSION = 2
CHUNK_BYTES = 512 << 10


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
