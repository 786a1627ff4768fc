"""Memory that is handed back to the kernel after one block costs a page fault for each 4 KiB of the next."""

import ctypes
import platform

import pyarrow as pa

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
KEPT_BYTES = 128 << 20
_LARGEST_KEPT_BYTES = 32 << 20  # the most that glibc allows


def keep_freed_memory() -> None:
    """Makes Python, NumPy and Arrow share one heap, which keeps up to `KEPT_BYTES` for reuse. It needs glibc."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, KEPT_BYTES)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT_BYTES)
        pa.set_memory_pool(pa.system_memory_pool())
