"""Turns a finished journal into the columns and tables of `Results`."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from records.results import DERIVED, KILLERS, LABELS, MEETINGS, RESCORES
from records.schema import MEASURES
from streams.journal import OUTPUT, RESCORE, Journal
from streams.scoring import ids
from streams.texts import Heap


class Derived:
    """The DERIVED columns of one frame, while they are being filled."""

    def __init__(self, rows: int) -> None:
        self.joined = np.zeros(rows, OUTPUT)
        self.joined["memory_ratio"] = np.nan
        self._risk = np.full(rows, np.nan, np.float32)
        self._verdict = np.zeros(rows, np.int8)
        self._forecasts: np.ndarray | None = None

    def fill(self, first: int, journal: Journal, forecasts: np.ndarray | None) -> None:
        """Takes the scores of a journal whose records begin at row `first`."""
        moments = journal.moments
        own = np.flatnonzero((moments["kind"] != RESCORE) & ~np.isnan(moments["risk"]))
        rows = first + moments["record"][own]
        self._risk[rows], self._verdict[rows] = moments["risk"][own], moments["verdict"][own]
        if forecasts is not None and len(forecasts):
            if self._forecasts is None:
                self._forecasts = np.full((len(MEASURES) + 1, len(self._risk)), np.nan, np.float32)
            self._forecasts[:, first + journal.windows["record"]] = forecasts.T

    def added_to(self, records: pa.Table) -> pa.Table:
        ratio = self.joined["memory_ratio"].copy()
        decile = np.nan_to_num(np.floor(ratio.clip(0, 0.95) * np.float32(10)) + 1).astype(np.int16)
        columns = [
            _seq(self.joined["run"]),
            _seq(self.joined["last_window"]),
            _finite(ratio),
            pa.array(decile, mask=~np.isfinite(ratio)),
            _finite(self._risk),
            pa.array(self._verdict, mask=np.isnan(self._risk)),
        ]
        if self._forecasts is None:
            columns += [pa.nulls(len(ratio), pa.float32())] * (len(MEASURES) + 1)
        else:
            columns += map(_finite, self._forecasts)
        schema = pa.schema([*records.schema, *DERIVED], records.schema.metadata)
        return pa.Table.from_arrays([*records.columns, *columns], schema=schema)


def tables(journal: Journal, heap: Heap, scored: bool) -> Iterator[tuple[str, pa.Table]]:
    """Yields the tables that are not empty, but for the examples, each with its name in `Results`."""
    moments, meetings, labels = journal.moments, journal.meetings, journal.labels
    if len(meetings):
        names = ids(journal, heap, *(journal.inputs[slot][meetings["record"]] for slot in ("job", "task")))
        columns = [meetings["time_us"], _seq(meetings["event"]), _seq(meetings["usage"])]
        yield "meetings", pa.table([*names, *columns], schema=MEETINGS)
    if len(flagged := moments[moments["killer"]]):
        names = ids(journal, heap, flagged["job"], flagged["task"])
        yield "killers", pa.table([*names, flagged["time_us"], flagged["failures"]], schema=KILLERS)
    if scored and len(again := moments[moments["kind"] == RESCORE]):
        names = ids(journal, heap, again["job"], again["task"])
        columns = [again["time_us"], _seq(again["run"]), again["risk"], again["verdict"]]
        yield "rescores", pa.table([*names, *columns], schema=RESCORES)
    if scored and len(labels):
        yield "labels", pa.table([labels["subject"], labels["labelled_us"], labels["label"]], schema=LABELS)


def _seq(plus_one: np.ndarray) -> pa.Array:
    return pa.array(plus_one - 1, mask=plus_one == 0)


def _finite(values: np.ndarray) -> pa.Array:
    return pa.array(values, mask=~np.isfinite(values))
