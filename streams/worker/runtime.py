"""Sets up the allocators and the interpreter for a process that takes batch after batch in several threads."""

import ctypes
import gc
import platform

import pyarrow as pa

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def tune_runtime() -> None:
    # Left alone, each thread keeps a batch's worth of freed memory in glibc and another in Arrow, and yet large arrays
    # go back to the kernel after each batch, to be zeroed again for the next.
    if platform.libc_ver()[0] == "glibc":
        pa.set_memory_pool(pa.system_memory_pool())
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_ARENA_MAX, 1)
        mallopt(_MMAP_THRESHOLD, 16 << 20)
        mallopt(_TRIM_THRESHOLD, 128 << 20)
    # A full collection walks all of TensorFlow's objects, which stops every thread for a quarter of a second.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
