"""File locks. They hold between threads as between processes, and end with their owner, however it ends."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def locked(path: Path, *, shared: bool = False) -> Iterator[None]:
    """Waits for the lock and holds it for the length of the block."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough while a forked child has the file open


def try_lock(file: IO) -> bool:
    """Takes the exclusive lock on `file` if nobody holds any, and says whether it did."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_locked(path: Path) -> bool:
    with path.open("a") as file:
        if not try_lock(file):
            return True
        fcntl.flock(file, fcntl.LOCK_UN)
        return False


def wait_for_release(path: Path) -> None:
    """Returns once nobody holds the exclusive lock."""
    with locked(path, shared=True):
        pass
