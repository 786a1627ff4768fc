"""Rows of one kind in one array, found by key. A row keeps its slot for as long as it lives."""

import numpy as np

from streams.compiled import inner, kernel


class Pool:
    """Slot 0 and key 0 stand for none. A new row is all zeros but for its `key`, and a free one has key 0."""

    _free: np.ndarray
    _index: np.ndarray

    def __init__(self, rows: np.ndarray) -> None:
        """Takes over the `used` rows of an earlier pool, or one row of zeros."""
        self.rows = rows
        self._size = len(rows)
        self._reindex()

    @property
    def used(self) -> np.ndarray:
        """A view of the rows up to the highest slot given out."""
        return self.rows[: self._size]

    def __len__(self) -> int:
        return self._size - 1 - len(self._free)

    def locate(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each key's slot, and the positions in `keys` at which a row was made. May replace `rows`."""
        if self._size + len(keys) > len(self.rows):
            self._grow(self._size + len(keys))
        reused = self._free[: len(keys)]
        spare = np.concatenate([reused, np.arange(self._size, self._size + len(keys) - len(reused))])
        slots, fresh = np.empty(len(keys), np.int32), np.empty(len(keys), np.int64)
        made = _locate(self.rows["key"], self._index, keys, spare, slots, fresh)
        self._size += max(made - len(self._free), 0)
        self._free = self._free[made:]
        return slots, fresh[:made]

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Returns each key's slot, or 0 where there is no such row."""
        slots = np.zeros(len(keys), np.int32)
        _find(self.rows["key"], self._index, keys, slots)
        return slots

    def release(self, doomed: np.ndarray) -> None:
        """Frees the rows that a mask over `used` marks."""
        if doomed.any():
            self.used[doomed] = np.zeros((), self.rows.dtype)
            self._reindex()

    def _grow(self, needed: int) -> None:
        rows = self.used
        # Zeroed pages take no memory until they are written, so room to spare is free.
        self.rows = np.zeros(max(2 * needed, 64), rows.dtype)
        self.rows[: len(rows)].view(np.uint8)[:] = rows.view(np.uint8)
        self._reindex()

    def _reindex(self) -> None:
        keys = self.rows["key"]
        self._free = np.flatnonzero(keys[1 : self._size] == 0) + 1
        self._index = np.zeros(len(keys) * 3 // 2 + 1, np.int32)
        _fill(keys, self._size, self._index)


@inner
def _home(index: np.ndarray, key: int) -> int:
    return ((key >> 16) & 0xFFFFFFFF) * len(index) >> 32


@inner
def _probe(keys: np.ndarray, index: np.ndarray, key: int) -> int:
    """Returns the place in the index that holds the key's slot, or else the empty place where it belongs."""
    place = _home(index, key)
    while index[place] and keys[index[place]] != key:
        place = place + 1 if place + 1 < len(index) else 0
    return place


@kernel
def _fill(keys: np.ndarray, size: int, index: np.ndarray) -> None:
    for slot in range(1, size):
        if keys[slot]:
            index[_probe(keys, index, keys[slot])] = slot


@kernel
def _find(keys: np.ndarray, index: np.ndarray, wanted: np.ndarray, slots: np.ndarray) -> None:
    for position in range(len(wanted)):
        if wanted[position]:
            slots[position] = index[_probe(keys, index, wanted[position])]


@kernel
def _locate(
    keys: np.ndarray, index: np.ndarray, wanted: np.ndarray, spare: np.ndarray, slots: np.ndarray, fresh: np.ndarray
) -> int:
    # Most keys are at home. In loops that do not branch, the processor waits for many rows' memory at once.
    for position in range(len(wanted)):
        slots[position] = index[_home(index, wanted[position])]
    for position in range(len(wanted)):
        slots[position] *= keys[slots[position]] == wanted[position]
    made = 0
    for position in range(len(wanted)):
        key = wanted[position]
        if key and not slots[position]:
            place = _probe(keys, index, key)
            if not index[place]:
                index[place], keys[spare[made]], fresh[made] = spare[made], key, position
                made += 1
            slots[position] = index[place]
    return made
