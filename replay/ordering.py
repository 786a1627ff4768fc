"""Puts records in the one order in which they are published, however many there are.

Records are kept on disk in lanes, one for each rank that a record can have within an instant. Each lane is sorted by
itself, unless it came sorted, and the lanes are merged as they are read back.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from records.codes import CLOCK_KINDS, ENDS, Kind
from records.schema import AFTER_TRACE_US, RECORD, column
from replay.merging import merge, resized
from replay.sorting import sort
from replay.spool import Spool

LANES = (Kind.MACHINE_USAGE, Kind.USAGE, Kind.MACHINE, Kind.ATTRIBUTE, Kind.JOB, Kind.TASK, Kind.JOB, Kind.REJECT)
JOB_ENDS, _REJECTS = 6, 7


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
    _spools: dict[int, Spool]
    _batch_rows: int

    @property
    def last_us(self) -> int | None:
        return max((last_us for _, last_us in self.spans_us.values()), default=None)

    def batches(self) -> Iterator[pa.Table]:
        """Yields the rejects, then the records in order. All tables have the same columns. May be called again."""
        filled = {"kind", *(name for spool in self._spools.values() for name in spool.schema.names)}
        schema = pa.schema([field for field in RECORD if field.name in filled])
        lanes = {lane: _with_kind(spool, LANES[lane]) for lane, spool in sorted(self._spools.items())}
        rejects = lanes.pop(_REJECTS, iter(()))
        for tables in (rejects, merge(list(lanes.values()), "time_us")):
            for table in resized(tables, self._batch_rows):
                yield pa.table([column(table, name) for name in schema.names], schema)


def order(
    tables: Iterable[tuple[Kind, pa.Table]], folder: Path, batch_rows: int, in_order: bool, repeats: bool
) -> Ordered:
    """Takes in all `tables`, which have the same columns within a kind, and sorts them in `folder`.

    `in_order` says that the source's order within an instant is right, if its times are in order too.
    `repeats` says that the source may hold a record several times.
    """
    spools: dict[int, Spool] = {}
    with ExitStack() as writing:
        for kind, table in tables:
            for lane, records in _split(kind, table):
                if len(records):
                    if lane not in spools:
                        spools[lane] = Spool(folder / f"{lane}.arrows", records.schema)
                        writing.callback(spools[lane].close)
                    spools[lane].write(records)
    for lane, spool in spools.items():
        settled = spool.in_time_order and not repeats and (in_order or "type" not in spool.schema.names)
        if lane != _REJECTS and not settled:
            spools[lane] = sort(spool, LANES[lane], repeats)
    within, before = _clock_times(spools)
    spans_us = {kind: (min(times), max(times)) for kind in CLOCK_KINDS if (times := within[kind] + before[kind])}
    first_us = min(chain(*within.values()), default=None) or min(chain(*before.values()), default=None)
    rejected = spools[_REJECTS].rows if _REJECTS in spools else 0
    return Ordered(sum(spool.rows for spool in spools.values()), rejected, first_us, spans_us, spools, batch_rows)


def _split(kind: Kind, records: pa.Table) -> list[tuple[int, pa.Table]]:
    if kind != Kind.JOB:
        return [(LANES.index(kind), records)]
    ends = pc.is_in(records["type"], pa.array(ENDS, pa.int8()))
    return [(LANES.index(kind), records.filter(pc.invert(ends))), (JOB_ENDS, records.filter(ends))]


def _clock_times(spools: dict[int, Spool]) -> tuple[dict[Kind, list[int]], dict[Kind, list[int]]]:
    """Returns, for each kind that moves the clock, times that include its extremes: within the trace, and before it."""
    within: dict[Kind, list[int]] = {kind: [] for kind in CLOCK_KINDS}
    before: dict[Kind, list[int]] = {kind: [] for kind in CLOCK_KINDS}
    for lane, spool in spools.items():
        for table in spool.tables(["time_us", "before_trace"]) if LANES[lane] in CLOCK_KINDS else ():
            times = table["time_us"].to_numpy()
            early = column(table, "before_trace").fill_null(False).to_numpy(zero_copy_only=False)
            for ends, some in ((before, times[early]), (within, times[~early & (times < AFTER_TRACE_US)])):
                ends[LANES[lane]] += [*some[:1].tolist(), *some[-1:].tolist()]
    return within, before


def _with_kind(spool: Spool, kind: Kind) -> Iterator[pa.Table]:
    for table in spool.tables():
        yield table.append_column("kind", pa.repeat(pa.scalar(kind, pa.int8()), len(table)))
