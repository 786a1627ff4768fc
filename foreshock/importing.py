"""Importing large libraries, a tenth of whose time would go to the garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Nothing that exists at the end of the block is searched for cycles again, not even when the process exits."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
