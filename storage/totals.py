"""Stores what frames add to the aggregates.

A frame touches thousands of bins and machines, and a row for each would cost as much as storing its records. So all
that it adds to one aggregate is one row of arrays, a chunk, which the views unnest and add up. Now and then a
partition's chunks are merged, in the transaction of a frame, which changes no sum.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from psycopg import Cursor

from storage import tables
from storage.aggregate_tables import BY_NAME, Aggregate

MERGE_AFTER_WRITES = 64
MERGE_AFTER_ROWS = 100_000
FULL_CHUNK_ROWS = 250_000
"""A chunk this large is left alone, which bounds the time and memory of a merge."""

_NO_SUBJECTS = pa.array([], pa.string())

QUICK_COMPRESSION = """
SELECT set_config(name, 'lz4', false) FROM pg_settings
WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)
"""

# A chunk is merged once the later ones are together as large, so each row is rewritten a logarithmic number of times.
_TAKE_OUT = f"""
WITH sized AS (
    SELECT id, aggregate, size, sum(size) OVER (PARTITION BY aggregate ORDER BY id DESC) - size AS later
    FROM {tables.totals}
    WHERE cluster = $1 AND partition = $2 AND size < {FULL_CHUNK_ROWS} AND aggregate = ANY($3)
), marked AS (
    SELECT id, bool_or(size <= later) OVER (PARTITION BY aggregate ORDER BY id) AS due FROM sized
)
DELETE FROM {tables.totals} WHERE id = ANY(ARRAY(SELECT id FROM marked WHERE due))
RETURNING aggregate, size, subjects, array_send(cells)
"""
_SENT_HEADER_BYTES, _SENT_CELL = 20, np.dtype([("bytes", ">i4"), ("value", ">f8")])
"""How PostgreSQL sends a one-dimensional array of floats. Read as a list, each would be a Python object."""


@dataclass(frozen=True)
class Chunk:
    """`cells[c]` is the aggregate's column `c`. `subjects` has an id for each row, if the aggregate has a subject."""

    cells: np.ndarray
    subjects: pa.Array | None = None

    def __len__(self) -> int:
        return self.cells.shape[1]


Totals = dict[Aggregate, Chunk]


class Merger:
    """Decides when one partition's chunks of one cluster are merged.

    All are at its first write and after many rows. Otherwise the aggregates take turns, so that no alert waits for all.
    """

    def __init__(self) -> None:
        self._writes, self._rows = 0, MERGE_AFTER_ROWS

    def rows_to_store(self, cursor: Cursor, cluster: str, partition: int, added: Totals) -> pa.Table:
        """Returns rows of `tables.totals`. They must be stored in this transaction: they may replace deleted ones."""
        self._writes += 1
        self._rows += sum(map(len, added.values()))
        chunks, due = [*added.items()], [*BY_NAME][self._writes % MERGE_AFTER_WRITES :: MERGE_AFTER_WRITES]
        if self._rows >= MERGE_AFTER_ROWS:
            self._rows, due = 0, [*BY_NAME]
        if due:
            taken = cursor.execute(_TAKE_OUT, (cluster, partition, due), binary=True).fetchall()
            chunks = [*_merged(taken).items(), *chunks]
        return _packed(chunks, cluster, partition)


def merge(aggregate: Aggregate, chunks: list[Chunk]) -> Chunk:
    """Adds up the rows with equal keys, and drops those that have come to nothing."""
    columns = dict(zip(aggregate.columns, np.concatenate([chunk.cells for chunk in chunks], axis=1), strict=True))
    keys = [*aggregate.keys]
    if aggregate.subject:
        columns["subject"] = pa.concat_arrays([chunk.subjects for chunk in chunks])
        keys.append("subject")
    summed = pa.table(columns).group_by(keys, use_threads=False).aggregate([(name, "sum") for name in aggregate.sums])
    cells = np.array([summed[name].to_numpy() for name in (*aggregate.keys, *(f"{n}_sum" for n in aggregate.sums))])
    kept = cells[len(aggregate.keys) :].any(axis=0)
    return Chunk(cells[:, kept], summed["subject"].combine_chunks().filter(kept) if aggregate.subject else None)


def _merged(stored: list[tuple[str, int, list[str], bytes]]) -> Totals:
    found = defaultdict(list)
    for name, size, subjects, sent in stored:
        cells = np.frombuffer(sent, _SENT_CELL, offset=_SENT_HEADER_BYTES)["value"].astype(np.float64)
        found[BY_NAME[name]].append(Chunk(cells.reshape(-1, size), pa.array(subjects, pa.string())))
    merged = {aggregate: merge(aggregate, chunks) for aggregate, chunks in found.items()}
    return {aggregate: chunk for aggregate, chunk in merged.items() if len(chunk)}


def _packed(chunks: list[tuple[Aggregate, Chunk]], cluster: str, partition: int) -> pa.Table:
    cells = [chunk.cells.ravel() for _, chunk in chunks]
    subjects = [_NO_SUBJECTS if chunk.subjects is None else chunk.subjects for _, chunk in chunks]
    return pa.table(
        {
            "cluster": pa.array([cluster] * len(chunks), pa.string()),
            "partition": pa.array([partition] * len(chunks), pa.int32()),
            "aggregate": pa.array([aggregate.name for aggregate, _ in chunks], pa.string()),
            "size": pa.array([len(chunk) for _, chunk in chunks], pa.int32()),
            "subjects": pa.ListArray.from_arrays(_offsets(subjects), pa.concat_arrays(subjects)),
            "cells": pa.ListArray.from_arrays(_offsets(cells), np.concatenate(cells)),
        }
    )


def _offsets(lists: list) -> np.ndarray:
    return np.cumsum([0, *map(len, lists)], dtype=np.int32)
