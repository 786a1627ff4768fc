"""Where one cluster's records wait for earlier ones that may still be on their way. It reads no clock.

A record is due when it has waited for the allowance, in wall time. It then leaves with all records that are no later.
Waiting by event time would not do: a file of history passes hours of it in the moment between two partitions.
"""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from records.codes import Kind
from records.schema import DAY_US, SECOND_US, concat
from replay.intake import clocks
from replay.intake.rejects import refuse

DOUBT_S = 10
"""How much longer a record waits if its time is in doubt."""

_TOO_EARLY = f"its time is over {clocks.SPAN_MARGIN_US // DAY_US} days before the cluster's first record"
_TOO_FAR_AHEAD = "its time is far ahead of the cluster's other records"


class Holding:
    """Takes decoded records that also have `partition`, `offset`, `arrived_s` and `stamped_ms`."""

    def __init__(self, allowance_s: float, first_us: int | None, clock_us: int) -> None:
        self.first_us, self.clock_us = first_us, clock_us
        self._allowance_s = allowance_s
        self._parts: list[pa.Table] = []

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def add(self, records: pa.Table) -> None:
        self._parts.append(records.combine_chunks())

    def values(self, name: str) -> np.ndarray:
        """Returns one column of what is held, which must be something."""
        return np.concatenate([part[name].to_numpy() for part in self._parts])

    def release(self, now_s: float, behind: Collection[int] = ()) -> pa.Table | None:
        """Removes and returns the records that may go, unsorted, with `late` marked. Moves `clock_us`.

        All that had arrived by `now_s` must have been added, except from the partitions that are `behind`.
        """
        time_us, kind, arrived_s = self.values("time_us"), self.values("kind"), self.values("arrived_s")
        if arrived_s.min() + self._allowance_s > now_s:
            return None
        partition, offset = self.values("partition"), self.values("offset")
        drives = (kind != Kind.MACHINE) & (kind != Kind.REJECT)
        ahead = drives & (time_us > self.clock_us)
        arrivals = clocks.Arrivals(time_us[ahead], partition[ahead], offset[ahead], arrived_s[ahead])
        verdict = clocks.judge(arrivals, self.clock_us, now_s, self._allowance_s, self._allowance_s + DOUBT_S)
        refused = drives & (time_us >= verdict.refused_us)
        # A clock that is a little fast must not make the right ones late: its records wait until their time has come.
        due_s = np.maximum(arrived_s, time_us / SECOND_US) + self._allowance_s
        due = (due_s + DOUBT_S * (drives & (time_us >= verdict.doubted_us)) <= now_s) & ~refused
        for number in behind:
            # What is unread comes after most of what was read. Unlike the latest time, a median survives a wrong one.
            if (read := ~refused & (partition == number)).any():
                due &= time_us <= np.median(time_us[read])
        clock_us = int(time_us[due & drives].max(initial=self.clock_us))
        leaving = due | refused | ((time_us <= clock_us) & (kind != Kind.REJECT) & (due & drives).any())
        if not leaving.any():
            return None
        if self.first_us is None and (due & drives).any():
            self.first_us = clocks.beginning_us(time_us[leaving & drives & ~refused])
        too_early = drives & (time_us < (self.first_us or 0) - clocks.SPAN_MARGIN_US)
        # `head` is most of a record's bytes, and only a reject needs it.
        rejecting = ((kind == Kind.REJECT) | refused | too_early)[leaving].any()
        records = self._remove(leaving, without=[] if rejecting else ["head"])
        records = refuse(refuse(records, refused[leaving], _TOO_FAR_AHEAD), too_early[leaving], _TOO_EARLY)
        late = time_us[leaving] < self.clock_us
        self.clock_us = clock_us
        return records.append_column("late", pa.array(late, mask=~late))

    def goes_idle(self, now_s: float) -> bool:
        """Tells whether nothing that is held is about to follow."""
        return not self._parts or self.values("arrived_s").max() + 2 * self._allowance_s < now_s

    def _remove(self, leaving: np.ndarray, without: list[str]) -> pa.Table:
        taken: list[pa.Table] = []
        kept: list[pa.Table] = []
        for part, marks in zip(self._parts, np.split(leaving, np.cumsum([*map(len, self._parts)])), strict=False):
            if marks.any():
                taken.append(only(part.drop_columns(without), marks))
            if not marks.all():
                kept.append(only(part, ~marks))
        self._parts = kept
        return concat(taken)


def only(records: pa.Table, marked: np.ndarray) -> pa.Table:
    """Unlike `filter`, copies nothing if all are marked."""
    return records if marked.all() else records.filter(marked)
