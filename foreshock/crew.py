"""The long-running processes that a command starts for its own lifetime."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

from foreshock.services.child import child_process
from foreshock.settings import Settings
from records.errors import ForeshockError

if TYPE_CHECKING:  # slow to import, and a member can be starting meanwhile
    from storage.database import Database

LOOK_EVERY_S = 10


class Crew(ExitStack):
    """Leaving the block stops them all. They never outlive this process."""

    def __init__(self, settings: Settings, log_level: str) -> None:
        super().__init__()
        self._environment = {**os.environ, "FORESHOCK_PARTITIONS": str(settings.partitions), "FORESHOCK_LOG": log_level}
        self._any_port = f"{settings.probe_address.rpartition(':')[0]}:0"
        self._members: list[tuple[str, subprocess.Popen]] = []
        self._looked_s = -float(LOOK_EVERY_S)

    def start(self, command: str, count: int = 1, probe_address: str | None = None, preload: bool = False) -> None:
        """The first serves its probes at `probe_address`, and the others at any free port."""
        module = "foreshock.preloaded" if preload else "foreshock"
        for address in [probe_address or self._any_port, *[self._any_port] * (count - 1)]:
            environment = self._environment | {"FORESHOCK_PROBE_ADDRESS": address}
            # -P keeps the user's own `models` or `storage` folder from shadowing ours.
            process = child_process([sys.executable, "-P", "-m", module, command], env=environment)
            self._members.append((command, self.enter_context(process)))
        self.callback(self._tell_all_to_stop)

    def lacks(self, command: str, database: "Database") -> bool:
        """Tells whether neither a member nor any other process does that work. Each names its sessions after it."""
        from storage.database import is_connected

        return not self.has(command) and not is_connected(database, command)

    def has(self, command: str) -> bool:
        return any(command == started for started, _ in self._members)

    def keep_a_worker(self, database: "Database") -> None:
        """Starts a worker if this crew has none and no other is at work. Raises if a member has died."""
        from storage.database import WORKER

        self.check()
        if not self._members and time.monotonic() - self._looked_s > LOOK_EVERY_S:
            self._looked_s = time.monotonic()
            if self.lacks(WORKER, database):
                self.start(WORKER)

    def check(self) -> None:
        for command, process in self._members:
            if process.poll() is not None:
                raise ForeshockError(
                    f"`foreshock {command}` stopped with status {process.returncode}. "
                    "What is stored is whole: run this command again to carry on."
                )

    def _tell_all_to_stop(self) -> None:
        for _, process in self._members:
            process.terminate()
