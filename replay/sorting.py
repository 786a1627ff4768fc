"""Sorts records of one kind: by time, then each task's own order, then position in the source.

Runs that fit in memory are sorted and then merged, so memory does not depend on the size of the trace. DuckDB only
finds the exceptions: its own sort of whole records ran out of memory at 24 million of them.
"""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import count

import numpy as np
import pyarrow as pa

from records.codes import Kind
from records.schema import column, conformed
from replay.duck import connect
from replay.merging import merge, resized, sorted_by
from replay.places import REPEAT, find_places, usual_places
from replay.spool import Spool
from replay.task_order import MOST_TIED

RUN_BYTES = 96 << 20
FAN_IN = 32
_PIECES_IN_A_RUN = 24
_LATEST_US = 2**56
"""Later than any real time, and small enough to share 63 bits with a place in its instant."""


def sort(spool: Spool, kind: Kind, drop_repeats: bool) -> list[Spool]:
    """Drains the spool into sorted runs, few enough for `merged`. With `drop_repeats`, a record is kept once."""
    paths = (spool.path.with_suffix(f".{number}") for number in count())
    run_rows = max(1, RUN_BYTES * spool.rows // spool.bytes)
    piece_rows = max(1, run_rows // _PIECES_IN_A_RUN)
    schema = spool.schema.append(pa.field("key", pa.int64()))

    def saved(tables: Iterator[pa.Table]) -> Spool:
        with closing(Spool(next(paths), schema)) as run:
            if spool.spilled:
                run.spill()
            for piece in resized(tables, piece_rows):
                run.write(conformed(piece, schema))
        return run

    keyed = _keyed(spool, run_rows, drop_repeats, order_ties=kind == Kind.TASK)
    runs = [saved(iter([sorted_by(run, "key")])) for run in keyed if len(run)]
    while len(runs) > FAN_IN:
        groups = [runs[start : start + FAN_IN] for start in range(0, len(runs), FAN_IN)]
        runs = [saved(merge([run.drain() for run in group], "key")) for group in groups]
    return runs


def merged(runs: list[Spool]) -> Iterator[pa.Table]:
    """Yields the records of sorted runs, in order. A single run needs no `key`."""
    return runs[0].tables() if len(runs) == 1 else merge([run.tables() for run in runs], "key")


def _keyed(spool: Spool, run_rows: int, drop_repeats: bool, order_ties: bool) -> Iterator[pa.Table]:
    """Yields the records in runs, with a `key` made of their time and their place in its instant."""
    with ExitStack() as stack:
        duck = stack.enter_context(connect(spool.path.with_suffix(".spill"))) if drop_repeats or order_ties else None
        if duck:
            find_places(duck, spool, drop_repeats, order_ties)
        for number, run in enumerate(resized(spool.drain(), run_rows)):
            places, first = usual_places(column(run, "type")), number * run_rows
            if duck:
                found = duck.sql(f"FROM places WHERE ordinal >= {first} AND ordinal < {first + run_rows}").fetchnumpy()
                places[found["ordinal"] - first] = found["place"]
            keys = np.minimum(run["time_us"].to_numpy(), _LATEST_US) * MOST_TIED + places
            run = run.append_column("key", pa.array(keys))
            yield run.filter(places != REPEAT) if drop_repeats else run
