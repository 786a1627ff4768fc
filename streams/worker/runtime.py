"""Sets up the allocators and the interpreter for a process that takes batch after batch in several threads."""

import gc

from records.allocation import keep_freed_memory


def tune_runtime() -> None:
    keep_freed_memory(16 << 20, across_threads=True)  # or each thread would keep a batch's worth
    # A full collection walks all of TensorFlow's objects, which stops every thread for a quarter of a second.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
