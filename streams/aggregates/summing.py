"""Adds up rows by key, and the bins that several aggregates share. Arrow's group-by takes too long to start."""

import math

import numpy as np
import pyarrow as pa

from storage.aggregate_tables import BINS_PER_DECADE, EDGE_TOLERANCE, Aggregate
from storage.totals import Chunk
from streams.compiled import kernel
from streams.texts import hashes, mix


def summed(aggregate: Aggregate, *parts: dict, subjects: pa.Array | None = None) -> Chunk:
    """Each part has the aggregate's columns: arrays of one length, or numbers that hold for all of its rows."""
    sizes = [next(len(values) for values in part.values() if isinstance(values, np.ndarray)) for part in parts]
    cells, first = np.empty((len(aggregate.columns), sum(sizes))), 0
    for part, size in zip(parts, sizes, strict=True):
        for index, name in enumerate(aggregate.columns):
            cells[index, first : first + size] = part[name]
        first += size
    digests = np.zeros(first, np.int64) if subjects is None else hashes(subjects)
    index_of, firsts = np.zeros(2 << first.bit_length(), np.int32), np.empty(first, np.int64)
    count = _sum(cells, cells.view(np.int64), len(aggregate.keys), digests, index_of, firsts)
    return Chunk(cells[:, :count].copy(), None if subjects is None else subjects.take(firsts[:count]))


def time_bin(duration_us: np.ndarray) -> np.ndarray:
    bins = np.floor(np.log10(np.maximum(duration_us, 1)) * BINS_PER_DECADE + EDGE_TOLERANCE)
    return np.where(duration_us > 0, bins, -1)


def power_of_two(amounts: np.ndarray) -> np.ndarray:
    """Rounds down to a power of two. 0 and NaN stay."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.exp2(np.floor(np.log2(amounts) + EDGE_TOLERANCE))


@kernel
def _sum(
    cells: np.ndarray, bits: np.ndarray, keys: int, digests: np.ndarray, index_of: np.ndarray, firsts: np.ndarray
) -> int:
    """Gathers the groups at the front of `cells`, and returns how many there are. Keys are told apart by a hash."""
    for column in range(keys):
        for row in range(len(digests)):
            value = cells[column, row]
            cells[column, row] = math.nan if math.isnan(value) else value + 0.0  # one spelling of NaN, and of 0
            digests[row] = mix(digests[row], bits[column, row] ^ (bits[column, row] >> 32))
    count, mask = 0, len(index_of) - 1
    for row in range(len(digests)):
        place = (digests[row] >> 8) & mask
        while index_of[place] and digests[index_of[place] - 1] != digests[row]:
            place = (place + 1) & mask
        if index_of[place]:
            for column in range(keys, len(cells)):
                cells[column, index_of[place] - 1] += cells[column, row]
        else:
            for column in range(len(cells)):
                cells[column, count] = cells[column, row]
            digests[count], firsts[count] = digests[row], row
            count += 1
            index_of[place] = count
    return count
