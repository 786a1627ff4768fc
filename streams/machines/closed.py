"""Closed windows as columns: a row for each tenant, in groups that each are one machine's window."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa

from streams.machines.layout import WINDOW_US
from streams.machines.state import Machines
from streams.texts import hashes

PORTION_ROWS = 16_384
"""About so many are judged at a time, which bounds the memory for their factors and keeps those in the cache."""

NAN = np.float32("nan")
BURST = 0.04
"""A rise in CPU by this share of the machine counts in full as a burst."""
TINY_MAI = 1e-3
"""Keeps ratios of memory accesses calm where a source rounds them to whole misses per thousand instructions."""


class Closed:
    """`closed[name]` is a field of TENANT, as it was before the window was remembered, or of STAY."""

    def __init__(self, state: Machines, seen: np.ndarray, stays: np.ndarray, firsts: np.ndarray) -> None:
        self._rows = seen, stays
        self._columns: dict[str, np.ndarray] = {}
        self.firsts = firsts
        self.bounds = np.append(firsts, len(seen)).astype(np.int32)
        self.sizes = np.diff(self.bounds)
        self.jobs, self.tasks = state.heap.texts(self["job"]), state.heap.texts(self["task"])
        self.machines = state.heap.texts(state.machines.rows["name"][self.of_groups("machine")])
        self.platforms = state.heap.texts(self.of_groups("platform"))
        self.ends_us = self.of_groups("window").astype(np.int64) * WINDOW_US

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._columns:
            self._columns[name] = self._holder(name)[name].copy()
        return self._columns[name]

    def _holder(self, name: str) -> np.ndarray:
        return next(rows for rows in self._rows if name in (rows.dtype.names or ()))

    def of_groups(self, name: str) -> np.ndarray:
        return self._holder(name)[name][self.firsts]

    def spread(self, of_groups: np.ndarray) -> np.ndarray:
        """Gives each row its group's value."""
        return np.repeat(of_groups, self.sizes)

    def count(self, marks: np.ndarray) -> np.ndarray:
        return np.add.reduceat(marks, self.firsts, dtype=np.int32)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sums values that are not negative, for each group. What is unknown counts as 0."""
        return np.add.reduceat(np.fmax(values, 0), self.firsts)

    def of_others(self, values: np.ndarray) -> np.ndarray:
        """Like `total`, for each row, over the rest of its group."""
        return np.fmax(self.spread(self.total(values)) - np.fmax(values, 0), 0)

    def most_of_others(self, values: np.ndarray) -> np.ndarray:
        """Returns, for each row, the greatest value in the rest of its group, or 0 if that is greater."""
        values = np.fmax(values, 0)
        best = self.spread(np.maximum.reduceat(values, self.firsts))
        leads = (values == best) & self.spread(self.count(values == best) == 1)
        return np.where(leads, self.spread(np.maximum.reduceat(values * ~leads, self.firsts)), best)

    def lists(self, values: np.ndarray | pa.Array) -> pa.ListArray:
        return pa.ListArray.from_arrays(self.bounds, values)

    @cached_property
    def norm_keys(self) -> np.ndarray:
        """A hash of the job and the platform."""
        return hashes(self.jobs, self.spread(hashes(self.platforms)))

    @cached_property
    def cpu_scale(self) -> np.ndarray:
        """The machine's CPU or, where the source does not tell, what its tasks ask for or usually use."""
        return self._scale("cpu_capacity", np.fmax(self["cpu_request"], self["usual_cpu"]))

    @cached_property
    def memory_scale(self) -> np.ndarray:
        return self._scale("memory_capacity", np.fmax(self["memory_request"], self["memory"]))

    def _scale(self, capacity: str, needs: np.ndarray) -> np.ndarray:
        scale = np.where(self.of_groups(capacity) > 0, self.of_groups(capacity), self.total(needs))
        return self.spread(np.where(scale > 0, scale, NAN))

    @cached_property
    def likely_cpu(self) -> np.ndarray:
        """CPU over the whole window. A task that reported none is taken to use what it last did, or else asked for."""
        return first_known(self["cpu"], self["last_cpu"], self["cpu_request"]) * self["share"]

    @cached_property
    def rise(self) -> np.ndarray:
        """By what share of the machine the task's CPU is above its usual."""
        return np.fmax((self.likely_cpu - self["usual_cpu"] * self["share"]) / self.cpu_scale, 0)

    @cached_property
    def burst(self) -> np.ndarray:
        """From 0 to 1."""
        return np.fmin(self.rise / BURST, 1)

    @cached_property
    def appetite(self) -> np.ndarray:
        """Memory accesses per instruction, as last read, over the task's usual ones."""
        return accesses_over(first_known(self["mai"], self["last_mai"]), self["usual_mai"])


def portions(state: Machines, seen: np.ndarray, stays: np.ndarray) -> Iterator[Closed]:
    """Puts TENANT and STAY rows in order of window and machine, and yields them in whole groups."""
    # Within a group the order must not depend on slots, or sums would round differently.
    place = (stays["window"] - stays["window"][0]).astype(np.int64) * len(state.machines.used) + seen["machine"]
    by_key = np.argsort(seen["key"])
    order = by_key[np.argsort(place[by_key], kind="stable")]
    firsts = np.flatnonzero(np.diff(place[order], prepend=-1))
    cuts = np.flatnonzero(np.diff(firsts // PORTION_ROWS)) + 1
    for rows, own in zip(np.split(order, firsts[cuts]), np.split(firsts, cuts), strict=True):
        yield Closed(state, seen.take(rows), stays.take(rows), own - own[0])


def accesses_over(mai: np.ndarray, other: np.ndarray) -> np.ndarray:
    return ((mai + TINY_MAI) / (other + TINY_MAI)).clip(1 / 8, 8)


def first_known(values: np.ndarray, *others: np.ndarray | np.float32) -> np.ndarray:
    for other in others:
        values = np.where(np.isnan(values), other, values)
    return values
