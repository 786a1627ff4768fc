"""Hashes a column of text without making Python objects of it, which neither Arrow nor NumPy offers."""

import numpy as np
import pyarrow as pa

from records import strings

WORD_BYTES = 8


def hashes(texts: pa.StringArray) -> np.ndarray:
    """Returns 64 bits for each text, and 0 for a null. They may change between releases, so do not store them."""
    texts = texts.fill_null("") if texts.null_count else texts
    characters, bounds = strings.characters(texts), strings.offsets(texts)
    word_at = np.ndarray(len(characters) + 1, "<u8", characters.tobytes() + bytes(WORD_BYTES), strides=[1])
    found = np.zeros(len(texts), np.uint64)
    rows, starts, ends = np.arange(len(texts)), bounds[:-1] - bounds[0], bounds[1:] - bounds[0]
    while (unfinished := starts < ends).any():
        rows, starts, ends = rows[unfinished], starts[unfinished], ends[unfinished]
        bits_of_the_next = 8 * np.maximum(starts + WORD_BYTES - ends, 0).astype(np.uint64)
        found[rows] = _mixed(found[rows] ^ (word_at[starts] << bits_of_the_next))
        starts = starts + WORD_BYTES
    return found


def _mixed(words: np.ndarray) -> np.ndarray:
    """SplitMix64's finalizer: each bit of a word affects all bits of its result."""
    words = (words ^ (words >> 30)) * 0xBF58476D1CE4E5B9
    words = (words ^ (words >> 27)) * 0x94D049BB133111EB
    return words ^ (words >> 31)
