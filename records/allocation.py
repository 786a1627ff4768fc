"""Memory that is handed back to the kernel after one batch costs a page fault for each 4 KiB of the next."""

import ctypes
import platform

import pyarrow as pa

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
KEPT_BYTES = 128 << 20
_LARGEST_KEPT_BYTES = 32 << 20  # the most that glibc allows


def keep_freed_memory(largest_bytes: int = _LARGEST_KEPT_BYTES, across_threads: bool = False) -> None:
    """Makes Python, NumPy and Arrow share one heap, which keeps up to `KEPT_BYTES` for reuse. It needs glibc.

    An array over `largest_bytes` still goes back. Unless the heap is shared `across_threads`, each has its own.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, KEPT_BYTES)
        libc.mallopt(_M_MMAP_THRESHOLD, largest_bytes)
        if across_threads:
            libc.mallopt(_M_ARENA_MAX, 1)
        pa.set_memory_pool(pa.system_memory_pool())
