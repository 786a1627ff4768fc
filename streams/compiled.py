"""Numba, set up the same way for every loop over records."""

from collections.abc import Callable
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit

Function = TypeVar("Function", bound=Callable)

_ROOT = Path(__file__).parent.parent
_CONSTANTS = (
    *("records/codes.py", "records/schema.py", "models/features.py", "models/norms.py", "models/scaling.py"),
    *("storage/aggregate_tables.py", "streams/layout.py", "streams/ledger.py", "streams/machines/layout.py"),
)
_SOURCES = [path.read_bytes() for path in sorted(_ROOT.glob("streams/**/*.py"))]
_SOURCES = [source for source in _SOURCES if b"streams.compiled" in source]
_SOURCES += [(_ROOT / name).read_bytes() for name in _CONSTANTS]
_DIGEST = blake2b(b"".join(_SOURCES), digest_size=4).hexdigest()

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}

variable = cast(Callable[[int], int], np.int64)
"""Wraps a constant argument, or Numba would compile the function that takes it once for each value."""


def kernel(function: Function) -> Function:
    """Compiles a function that Python calls, and keeps the result on disk. It cannot allocate arrays.

    Numba's cache notices edits to the function's own file only, so the name that it is cached under carries a
    digest of all compiled sources, and of those whose constants they read.
    """
    function.__qualname__ += f"_{_DIGEST}"
    return cast(Function, njit(cache=True, nogil=True, **_OPTIONS)(function))


def inner(function: Function) -> Function:
    """Compiles a function that only compiled code calls. Counting references to its arrays would cost more than it."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, njit(**options)(function))
