"""Clearing up after a server that was killed. Linux only; elsewhere both functions do nothing.

PostgreSQL's backends each have a process group of their own, and one that is busy outlives the server
and keeps the next from starting.
"""

import ctypes
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """From now on, a descendant of this process that loses its parent becomes this process's child."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def kill_children() -> None:
    """Kills every child of this process, and returns once they are gone."""
    for pid in list(_children()):
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def _children() -> Iterator[int]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended meanwhile, or is hidden from this user
            if f"\nPPid:\t{os.getpid()}\n".encode() in (process / "status").read_bytes():
                yield int(process.name)
