"""A partition's state as bytes, cut into chunks that fit in Kafka messages.

It is one zstd stream of `.npy` arrays, the first of which holds a JSON index of the others. `streams/upgrades.py` says
how earlier versions differ.
"""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import chain
from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.lib.format import header_data_from_array_1_0, read_array, write_array_header_1_0

from records.errors import ForeshockError
from streams.cluster import ClusterState
from streams.upgrades import upgraded

Piece = TypeVar("Piece")

VERSION = 3
CHUNK_BYTES = 512 << 10
PIECE_BYTES = 1 << 20
COPIED_BYTES = 128 << 20
"""A state up to this size is copied and compressed later. That holds the step up less, but takes more memory."""


def dump(clusters: dict[int, ClusterState]) -> Iterator[bytes]:
    """Returns the chunks, each of which is freed once it has been read. The state may change meanwhile."""
    pieces = [*_pieces(clusters)]
    if sum(map(len, pieces)) <= COPIED_BYTES:
        return _recut(map(_compress, _drain(deque(map(np.copy, pieces)))))
    return _recut(_drain(deque(map(_compress, pieces))))


def load(data: bytes | memoryview) -> dict[int, ClusterState]:
    """Takes the chunks, joined."""
    with pa.CompressedInputStream(pa.BufferReader(data), "zstd") as stream:
        index = json.loads(read_array(stream).tobytes())
        if (version := index["version"]) > VERSION:
            raise ForeshockError(f"A checkpoint has version {version}, and this worker reads up to {VERSION}.")
        return {
            cluster_id: ClusterState.from_arrays(
                through, clock_us, upgraded({name: read_array(stream) for name in names}, version)
            )
            for cluster_id, through, clock_us, names in index["clusters"]
        }


def _pieces(clusters: dict[int, ClusterState]) -> Iterator[np.ndarray]:
    arrays = {cluster_id: held.arrays() for cluster_id, held in clusters.items()}
    index = [[cluster_id, held.through, held.clock_us, [*arrays[cluster_id]]] for cluster_id, held in clusters.items()]
    first = np.frombuffer(json.dumps({"version": VERSION, "clusters": index}).encode(), np.uint8)
    for array in chain([first], *(named.values() for named in arrays.values())):
        write_array_header_1_0(header := BytesIO(), header_data_from_array_1_0(array))
        yield np.frombuffer(header.getvalue(), np.uint8)
        data = array.view(np.uint8)
        yield from (data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES))


def _compress(piece: np.ndarray) -> bytes:
    """Blocks of zstd that are put end to end are a stream."""
    return pa.compress(piece, "zstd", asbytes=True)


def _drain(queue: deque[Piece]) -> Iterator[Piece]:
    while queue:
        yield queue.popleft()


def _recut(pieces: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for piece in pieces:
        rest += piece
        while len(rest) > CHUNK_BYTES:
            chunk, rest = rest[:CHUNK_BYTES], rest[CHUNK_BYTES:]
            yield chunk
    yield rest
