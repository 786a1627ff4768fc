"""The process that keeps one server running for as long as anybody holds it. `sharing` starts it."""

import fcntl
import json
import signal
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from foreshock.services.child import child_process
from foreshock.services.locks import try_lock
from foreshock.services.orphans import adopt_orphans, kill_children

# Files in a service's folder.
HOLDERS_LOCK = "holders.lock"  # shared by the holders; the keeper takes it for itself while it stops the server
KEEPER_LOCK = "keeper.lock"  # held for as long as the keeper lives
PID_FILE = "server.pid"
EXIT_FILE = "server.exit"  # the exit status of the last server that ended unasked

POLL_S = 0.05
RESTART_PAUSE_S = 0.5
STOP_GRACE_S = 120


@dataclass(frozen=True)
class Server:
    """How to run a server in the foreground, and how to ask it to stop."""

    command: list[str]
    stop_signal: int
    popen_options: dict[str, Any] = field(default_factory=dict)


def keep(folder: Path, server: Server, keeper_lock_fd: int) -> None:
    """Runs the server, again whenever it dies, and stops it once the last holder is gone."""
    adopt_orphans()
    with (folder / HOLDERS_LOCK).open("a") as holders:
        try:
            while not try_lock(holders):
                with child_process(
                    server.command, stop_signal=server.stop_signal, grace_s=STOP_GRACE_S, **server.popen_options
                ) as process:
                    draft = folder / f"{PID_FILE}.new"
                    draft.write_text(str(process.pid))
                    draft.replace(folder / PID_FILE)
                    while process.poll() is None:
                        if try_lock(holders):
                            return
                        time.sleep(POLL_S)
                kill_children()
                (folder / PID_FILE).unlink()
                (folder / EXIT_FILE).write_text(str(process.returncode))
                time.sleep(RESTART_PAUSE_S)
        finally:
            kill_children()
            (folder / PID_FILE).unlink(missing_ok=True)
            # Before the holders' lock, so that a newcomer who waited for that one finds no keeper.
            fcntl.flock(keeper_lock_fd, fcntl.LOCK_UN)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    keep(Path(sys.argv[1]), Server(**json.loads(sys.argv[2])), int(sys.argv[3]))
