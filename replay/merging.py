"""Merges and regroups streams of tables."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from records.schema import concat, taken


def merge(streams: list[Iterator[pa.Table]], key: str) -> Iterator[pa.Table]:
    """Merges streams that are sorted by the integer column `key`. Equal keys go by the streams' order in the list.

    Holds one table of each stream at a time. No table may be empty.
    """
    heads = {index: head for index, stream in enumerate(streams) if (head := next(stream, None))}
    while heads:
        # Nothing that is still unread can come before the end of the head that ends first.
        limit, limit_index = min((head[key][-1].as_py(), index) for index, head in heads.items())
        parts = []
        for index, head in list(heads.items()):
            count = int(np.searchsorted(head[key].to_numpy(), limit + (index <= limit_index)))
            if count:
                parts.append(head.slice(0, count))
            if count < len(head):
                heads[index] = head.slice(count)
            elif following := next(streams[index], None):
                heads[index] = following
            else:
                del heads[index]
        yield sorted_by(concat(parts), key) if len(parts) > 1 else parts[0]


def sorted_by(table: pa.Table, key: str) -> pa.Table:
    return taken(table, np.argsort(table[key].to_numpy(), kind="stable"))


def resized(tables: Iterator[pa.Table], rows: int) -> Iterator[pa.Table]:
    """Yields the same records in tables of `rows` each, and a last one that may be shorter."""
    held: list[pa.Table] = []
    count = 0
    for table in tables:
        held.append(table)
        count += len(table)
        if count >= rows:
            joined, whole = concat(held), count - count % rows
            yield from (joined.slice(start, rows) for start in range(0, whole, rows))
            held, count = [joined.slice(whole)], count - whole
    if count:
        yield concat(held)
