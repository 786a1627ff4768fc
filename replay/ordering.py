"""Puts records in the one order in which they are published, however many there are.

Records are kept in lanes, one for each rank that a record can have within an instant: in memory if they are few, and
else on disk. Each lane is sorted by itself, unless it came sorted, and the lanes are merged as they are read back.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from records.codes import CLOCK_KINDS, ENDS, Kind
from records.schema import AFTER_TRACE_US, RECORD, column, conformed
from replay.merging import merge, resized
from replay.sorting import merged, sort
from replay.spool import Spool

LANES = (Kind.MACHINE_USAGE, Kind.USAGE, Kind.MACHINE, Kind.ATTRIBUTE, Kind.JOB, Kind.TASK, Kind.JOB, Kind.REJECT)
JOB_ENDS, _REJECTS = 6, 7
HELD_BYTES = 384 << 20
"""A trace whose records need more than this goes to disk."""


@dataclass(frozen=True)
class Ordered:
    """A trace's records, checked and ready. The same files and selection always give the same sequence."""

    total: int
    """All records, rejects included."""
    rejected: int
    first_us: int | None
    """The first time that moves the clock. A time before the trace counts only if there is no other."""
    spans_us: dict[Kind, tuple[int, int]]
    """The first and last time of each kind that moves the clock, times before the trace included."""
    _lanes: dict[int, list[Spool]]
    """The sorted runs of each lane."""
    _batch_rows: int

    @property
    def last_us(self) -> int | None:
        return max((last_us for _, last_us in self.spans_us.values()), default=None)

    def batches(self) -> Iterator[pa.Table]:
        """Yields the rejects, then the records in order. All tables have the same columns. May be called again."""
        filled = {"kind", *(name for runs in self._lanes.values() for run in runs for name in run.schema.names)}
        schema = pa.schema([field for field in RECORD if field.name in filled])
        lanes = {lane: _with_kind(merged(runs), LANES[lane]) for lane, runs in sorted(self._lanes.items())}
        rejects = lanes.pop(_REJECTS, iter(()))
        for tables in (rejects, merge(list(lanes.values()), "time_us")):
            for table in resized(tables, self._batch_rows):
                yield conformed(table, schema)


def order(
    tables: Iterable[tuple[Kind, pa.Table]], folder: Path, batch_rows: int, in_order: bool, repeats: bool
) -> Ordered:
    """Takes in all `tables`, which have the same columns within a kind, and sorts them in `folder`.

    `in_order` says that the source's order within an instant is right, if its times are in order too.
    `repeats` says that the source may hold a record several times.
    """
    spools = _spooled(tables, folder)
    first_us, spans_us = _clock_times(spools)
    lanes = {}
    for lane, spool in spools.items():
        settled = spool.in_time_order and not repeats and (in_order or "type" not in spool.schema.names)
        lanes[lane] = [spool] if settled or lane == _REJECTS else sort(spool, LANES[lane], repeats)
    total = sum(run.rows for runs in lanes.values() for run in runs)
    rejected = spools[_REJECTS].rows if _REJECTS in spools else 0
    return Ordered(total, rejected, first_us, spans_us, lanes, batch_rows)


def _spooled(tables: Iterable[tuple[Kind, pa.Table]], folder: Path) -> dict[int, Spool]:
    spools: dict[int, Spool] = {}
    with ExitStack() as writing:
        for kind, table in tables:
            for lane, records in _split(kind, table):
                if len(records):
                    if lane not in spools:
                        spools[lane] = writing.enter_context(closing(Spool(folder / f"{lane}.arrows", records.schema)))
                    spools[lane].write(records)
            if sum(map(_needed_bytes, spools.values())) > HELD_BYTES:
                for spool in spools.values():
                    spool.spill()
    return spools


def _needed_bytes(spool: Spool) -> int:
    """Sorting takes at least as much again."""
    return spool.bytes if spool.in_time_order else 2 * spool.bytes


def _split(kind: Kind, records: pa.Table) -> list[tuple[int, pa.Table]]:
    if kind != Kind.JOB:
        return [(LANES.index(kind), records)]
    ends = pc.is_in(records["type"], pa.array(ENDS, pa.int8()))
    return [(LANES.index(kind), records.filter(pc.invert(ends))), (JOB_ENDS, records.filter(ends))]


def _clock_times(spools: dict[int, Spool]) -> tuple[int | None, dict[Kind, tuple[int, int]]]:
    """Returns `Ordered.first_us` and `Ordered.spans_us`."""
    extremes: dict[Kind, list[int]] = {kind: [] for kind in CLOCK_KINDS}
    firsts_within: list[int] = []
    for lane, spool in spools.items():
        for table in spool.tables(["time_us", "before_trace"]) if LANES[lane] in CLOCK_KINDS else ():
            times = table["time_us"].to_numpy()
            early = column(table, "before_trace").fill_null(False).to_numpy(zero_copy_only=False)
            extremes[LANES[lane]] += _extremes(times[early | (times < AFTER_TRACE_US)])
            firsts_within += _extremes(times[~early & (times < AFTER_TRACE_US)])[:1]
    spans_us = {kind: (min(times), max(times)) for kind, times in extremes.items() if times}
    return min(firsts_within or [first_us for first_us, _ in spans_us.values()], default=None), spans_us


def _extremes(times: np.ndarray) -> list[int]:
    return [int(times.min()), int(times.max())] if len(times) else []


def _with_kind(tables: Iterator[pa.Table], kind: Kind) -> Iterator[pa.Table]:
    for table in tables:
        yield table.append_column("kind", pa.repeat(pa.scalar(kind, pa.int8()), len(table)))
