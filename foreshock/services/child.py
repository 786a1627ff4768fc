"""Child processes that never outlive their parent."""

import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

# Kills its own process group when its input closes, which the kernel sees to however the parent ends.
# Linux's parent-death signal would not do: it fires when the starting *thread* ends.
WATCHDOG = ["/bin/sh", "-c", "trap '' HUP INT TERM; read line; kill -s KILL 0"]


@contextmanager
def child_process(
    command: Sequence[str | Path], *, stop_signal: int = signal.SIGTERM, grace_s: float = 30, **options: Any
) -> Iterator[subprocess.Popen]:
    """Runs `command` for the length of the block; `options` go to `subprocess.Popen`.

    Leaving the block sends `stop_signal`, waits up to `grace_s`, and kills what is left of the child's process group.
    If this process dies instead, even by `kill -9`, the group is killed at once. Ctrl-C in the terminal does not
    reach the child. Any thread may enter or leave the block.
    """
    options.setdefault("stdin", subprocess.DEVNULL)
    with subprocess.Popen(WATCHDOG, stdin=subprocess.PIPE, process_group=0) as watchdog:
        process = subprocess.Popen(command, process_group=watchdog.pid, **options)
        try:
            yield process
        finally:
            try:
                process.send_signal(stop_signal)
                process.send_signal(signal.SIGCONT)  # a frozen child could not act on the signal
                with suppress(subprocess.TimeoutExpired):
                    process.wait(grace_s)
            finally:
                process.kill()
                process.wait()


def run_child(command: Sequence[str | Path], *, text_in: str = "", **options: Any) -> tuple[int, str]:
    """Runs `command` to its end as a `child_process`. Returns its exit status and all that it printed."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with child_process(command, errors="replace", **pipes, **options) as process:
        output, _ = process.communicate(text_in)
    return process.returncode, output
