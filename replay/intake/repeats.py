"""Remembers the digests of the latest records, so that one that is sent again is dropped."""

import numpy as np

from storage.intake import Seen

BLOCK_DIGESTS = 250_000
BLOCKS = 16


class Repeats:
    """Holds `BLOCKS` full blocks of digests, of all clusters together, and the one being filled. Each is sorted."""

    def __init__(self, stored: dict[int, np.ndarray]) -> None:
        self._blocks = {number: np.sort(digests) for number, digests in stored.items()}
        self._unsaved: list[Seen] = []

    def admit(self, digests: np.ndarray, suspect: np.ndarray) -> np.ndarray:
        """Marks those that are new, and remembers them. Only the `suspect` ones can have come in an earlier call."""
        distinct, firsts = np.unique(digests, return_index=True)
        new = np.ones(len(distinct), bool)
        if len(asked := np.flatnonzero(suspect[firsts])):
            wanted = distinct[asked]
            for block in self._blocks.values():
                new[asked] &= block.take(block.searchsorted(wanted), mode="clip") != wanted
        self._add(distinct[new])
        marks = np.zeros(len(digests), bool)
        marks[firsts[new]] = True
        return marks

    def take_unsaved(self) -> list[Seen]:
        unsaved, self._unsaved = self._unsaved, []
        return unsaved

    def _add(self, digests: np.ndarray) -> None:
        while len(digests):
            number = max(self._blocks, default=0)
            number += len(self._blocks.get(number, ())) >= BLOCK_DIGESTS
            block = self._blocks.get(number, digests[:0])
            some, digests = np.split(digests, [BLOCK_DIGESTS - len(block)])
            block = self._blocks[number] = np.insert(block, block.searchsorted(some), some)
            if len(block) < BLOCK_DIGESTS:
                self._unsaved.append(Seen(number, some))
            else:
                self._blocks.pop(number - BLOCKS, None)
                whole = Seen(number, block, replaces=(number, number - BLOCKS))
                self._unsaved = [*(seen for seen in self._unsaved if seen.block not in whole.replaces), whole]
