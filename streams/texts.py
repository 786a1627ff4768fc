"""Ids as numbers: 64-bit hashes to find things by, and a heap that keeps the few texts that results repeat."""

import numpy as np
import pyarrow as pa

from records import strings
from streams.compiled import inner, kernel

_LENGTH_BITS = 24
_LENGTH_MASK = (1 << _LENGTH_BITS) - 1


@inner
def mix(first: int, second: int) -> int:
    """Hashes two numbers into one that is never 0 (SplitMix64's finaliser)."""
    bits = np.uint64(first) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(second)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) | np.uint64(1))  # type: ignore[return-value]


def hashes(texts: pa.Array, within: np.ndarray | None = None) -> np.ndarray:
    """Hashes each text, together with its element of `within` if that is given. Null gives 0."""
    result = np.zeros(len(texts), np.int64)
    if texts.null_count < len(texts):
        scopes = np.zeros(len(texts), np.int64) if within is None else np.array(within, np.int64)
        _hash(*_buffers(texts), scopes, result)
    return result


class Heap:
    """Texts end to end. A text's reference is its offset and length in one number; 0 refers to null."""

    def __init__(self, data: np.ndarray | None = None) -> None:
        self.data = np.zeros(0, np.uint8) if data is None else np.array(data)
        self.size = len(self.data)

    def add(self, texts: pa.Array) -> np.ndarray:
        """Appends the texts and returns their references."""
        offsets, data = _buffers(texts)
        end = self.size + int(offsets[-1] - offsets[0])
        if end > len(self.data):
            self.data = np.concatenate([self.data, np.zeros(end, np.uint8)])
        self.data[self.size : end] = data[offsets[0] : offsets[-1]]
        starts = offsets[:-1].astype(np.int64) - int(offsets[0]) + self.size
        lengths = np.minimum(np.diff(offsets), _LENGTH_MASK)
        self.size = end
        return np.where(lengths > 0, starts << _LENGTH_BITS | lengths, 0)

    def intern(self, texts: pa.Array) -> np.ndarray:
        """Like `add`, for a column with few distinct texts, each of which is appended once."""
        encoded = texts.dictionary_encode(null_encoding="encode")
        return self.add(encoded.dictionary)[encoded.indices.to_numpy()]

    def text(self, reference: int) -> str | None:
        start = reference >> _LENGTH_BITS
        return self.data[start : start + (reference & _LENGTH_MASK)].tobytes().decode() or None

    def texts(self, references: np.ndarray) -> pa.Array:
        offsets = np.zeros(len(references) + 1, np.int32)
        np.cumsum(references & _LENGTH_MASK, out=offsets[1:])
        data = np.empty(offsets[-1], np.uint8)
        _gather(self.data, references >> _LENGTH_BITS, offsets, data)
        valid = np.packbits(references != 0, bitorder="little")
        return pa.Array.from_buffers(pa.string(), len(references), [*map(pa.py_buffer, (valid, offsets, data))])


def _buffers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Returns offsets and bytes. Arrow lets a null cover any bytes, so nulls are first made empty."""
    if texts.null_count:
        texts = texts.fill_null("")
    bounds, content = strings.offsets(texts), np.frombuffer(texts.buffers()[2] or b"", np.uint8)
    bounds.flags.writeable = content.flags.writeable = False  # or Numba compiles once for each kind of buffer
    return bounds, content


@kernel
def _hash(offsets: np.ndarray, data: np.ndarray, scopes: np.ndarray, result: np.ndarray) -> None:
    for row in range(len(result)):
        if offsets[row] < offsets[row + 1]:
            digest = np.uint64(0xCBF29CE484222325)  # FNV-1a
            for position in range(offsets[row], offsets[row + 1]):
                digest = (digest ^ np.uint64(data[position])) * np.uint64(0x100000001B3)
            result[row] = mix(scopes[row], np.int64(digest))  # type: ignore[arg-type]


@kernel
def _gather(heap: np.ndarray, starts: np.ndarray, offsets: np.ndarray, data: np.ndarray) -> None:
    for row in range(len(starts)):
        for position in range(offsets[row + 1] - offsets[row]):
            data[offsets[row] + position] = heap[starts[row] + position]
