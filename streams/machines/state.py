"""What one partition remembers of one cluster's machines."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from records.schema import concat
from streams.ledger import Ledger
from streams.machines import layout
from streams.machines.follow import follow
from streams.machines.inputs import read_inputs
from streams.pool import Pool
from streams.texts import Heap

_ROWS = {"tenants": layout.TENANT, "machines": layout.MACHINE}


class Machines:
    def __init__(self) -> None:
        self.tenants, self.machines = (Pool(np.zeros(1, kind)) for kind in _ROWS.values())
        self.heap = Heap()
        self.ledger = Ledger()
        self.progress = np.zeros(1, layout.PROGRESS)
        self.waiting: list[pa.Table] = []
        """Records that close no window. Small frames are read together, which costs far less."""
        self._bytes_per_row = 0.0

    @property
    def window(self) -> int:
        """The one that is open."""
        return int(self.progress["window"][0])

    def reports_cpi(self) -> bool | None:
        """Returns None while no task has had an hour's usage, and none a CPI."""
        tenants = self.tenants.used
        return True if (tenants["last_cpi"] > 0).any() else False if (tenants["windows"] >= 12).any() else None

    def catch_up(self, window: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Reads the waiting records and opens `window`, once it has been run to its end.

        Yields the TENANT and STAY rows of the windows that close, some at a time: a few records can close many
        windows, each of which lists all tasks of its machine.
        """
        if self.waiting:
            inputs = read_inputs(concat(self.waiting), self.tenants, self.machines, self.heap)
        else:
            inputs = np.zeros(1, layout.INPUT)
        self.waiting = []
        inputs["window"][-1] = window
        np.minimum(inputs["window"], window, out=inputs["window"])
        progress = self.progress[0]
        while progress["read"] < len(inputs):
            room = len(self.tenants.used) + 2 * len(inputs)
            seen, stays = np.empty(room, layout.TENANT), np.empty(room, layout.STAY)
            follow(inputs, progress, self.tenants.used, self.machines.used, seen, stays)
            if closed := progress["closed"]:
                yield seen[:closed], stays[:closed]
            progress["closed"] = 0
        progress["read"] = 0

    def postpone(self, gap_us: int, earlier_us: int) -> None:
        """Puts off every resolution by a silence of the source. With the `earlier_us` of it, short ones add up."""
        if windows := (earlier_us % layout.WINDOW_US + gap_us) // layout.WINDOW_US:
            self.machines.used["watch"]["troubled"] += windows

    def is_littered(self) -> bool:
        """Tells whether over a fifth of the tenants have expired."""
        return bool((self.tenants.used["expires"] > self.window).sum() < 0.8 * len(self.tenants))

    def sweep(self) -> None:
        """Frees what has expired and, once they are about half of the heap, the texts that nothing refers to."""
        tenants, machines = self.tenants.used, self.machines.used
        self.tenants.release((tenants["expires"] <= self.window) & (tenants["key"] != 0))
        needed = machines["described"] | (machines["watch"]["told"] > 0)
        self.machines.release((machines["expires"] <= self.window) & ~needed & (machines["key"] != 0))
        rows = len(self.tenants) + len(self.machines)
        if self.heap.size <= 2 * self._bytes_per_row * rows:
            return
        old, self.heap = self.heap, Heap()
        tenants, machines = self.tenants.used, self.machines.used
        for shared in (tenants["job"], machines["platform"]):
            shared[:] = self.heap.intern(old.texts(shared))
        for own in (tenants["task"], machines["name"]):
            own[:] = self.heap.add(old.texts(own))
        self._bytes_per_row = self.heap.size / max(rows, 1)

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns the whole state as one-dimensional arrays: views that hold until the next step."""
        if self.waiting:
            list(self.catch_up(self.window))  # which closes no window
        return {
            "header": np.array([self.window, self.progress["measured"][0]], np.int64),
            **{name: getattr(self, name).used.view(np.uint8) for name in _ROWS},
            "heap": self.heap.data[: self.heap.size],
            "alerts": np.frombuffer(json.dumps(self.ledger.saved()).encode(), np.uint8),
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Machines":
        """Returns a state that continues exactly as the one that gave `arrays` would, or a fresh one for no arrays."""
        state = cls()
        if not arrays:
            return state
        state.progress["window"], state.progress["measured"] = arrays["header"]
        for name, kind in _ROWS.items():
            setattr(state, name, Pool(arrays[name].view(kind)))
        state.heap = Heap(arrays["heap"])
        state.ledger = Ledger.restored(json.loads(arrays["alerts"].tobytes()))
        return state
