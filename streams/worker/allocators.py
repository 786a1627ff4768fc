"""Makes NumPy and Arrow, in all threads, work in one heap that keeps what a batch needs."""

import ctypes

import pyarrow as pa

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def tune_allocators() -> None:
    """Call it before threads are started.

    Left alone, each thread keeps a batch's worth of freed memory in glibc and another in Arrow, and yet large arrays
    go back to the kernel after each batch, to be zeroed again for the next.
    """
    pa.set_memory_pool(pa.system_memory_pool())
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_ARENA_MAX, 1)
    mallopt(_MMAP_THRESHOLD, 16 << 20)
    mallopt(_TRIM_THRESHOLD, 128 << 20)
