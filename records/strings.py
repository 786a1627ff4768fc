"""An Arrow array of text as NumPy sees it, so that a question about all of it takes one pass and no copy."""

import numpy as np
import pyarrow as pa


def offsets(strings: pa.StringArray) -> np.ndarray:
    """Where each string begins in the array's buffer, and where the last one ends."""
    if not len(strings):
        return np.zeros(1, np.int32)
    return np.frombuffer(strings.buffers()[1], np.int32, len(strings) + 1, strings.offset * 4)


def lengths(strings: pa.StringArray) -> np.ndarray:
    """In bytes."""
    bounds = offsets(strings)
    return bounds[1:] - bounds[:-1]


def characters(strings: pa.StringArray) -> np.ndarray:
    """The bytes of all the strings, end to end."""
    bounds = offsets(strings)
    return np.frombuffer(strings.buffers()[2] or b"", np.uint8)[bounds[0] : bounds[-1]]


def initials(strings: pa.StringArray) -> np.ndarray:
    """The first byte of each string. For an empty one it means nothing."""
    bounds, codes = offsets(strings), characters(strings)
    return codes.take(bounds[:-1] - bounds[0], mode="clip") if len(codes) else np.zeros(len(strings), np.uint8)


def all_between(strings: pa.StringArray, lowest: str, highest: str) -> bool:
    """True if every character lies in this range of ASCII."""
    codes = characters(strings)
    return bool(codes.min(initial=255) >= ord(lowest) and codes.max(initial=0) <= ord(highest))
