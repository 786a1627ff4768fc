"""Holding a local service: the first holder starts it, later ones join it, and it stops when the last one leaves."""

import fcntl
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path

from foreshock.services.keeper import EXIT_FILE, HOLDERS_LOCK, KEEPER_LOCK, PID_FILE, POLL_S, Server
from foreshock.services.locks import is_locked, locked, wait_for_release
from records.errors import ForeshockError

GATE_LOCK = "gate.lock"  # holders come and go one at a time
LOG_FILE = "server.log"
START_TIMEOUT_S = 300  # recovery after a crash in mid-load can take minutes
QUOTED_LINES = 15


@contextmanager
def hold(name: str, folder: Path, prepare: Callable[[], Server], answers: Callable[[], bool]) -> Iterator[None]:
    """Keeps the service of `folder` running for the length of the block, which begins once it `answers`.

    `prepare` is called only if the service has to be started, and never by two holders at once.
    The last holder to leave waits until the server has stopped.
    """
    _claim(name, folder)
    holding = ExitStack()
    try:
        with locked(folder / GATE_LOCK):
            holding.enter_context(locked(folder / HOLDERS_LOCK, shared=True))  # waits out a stop in progress
            starting = not is_locked(folder / KEEPER_LOCK)
            if starting:
                _start_keeper(folder, prepare())
            _await_answer(name, folder, answers, starting)
        yield
    finally:
        if folder.is_dir():
            _leave(folder, holding)
        holding.close()


def server_pid(folder: Path) -> int | None:
    """Returns the process id of the server in `folder` (`HOME/kafka` or `HOME/postgres`), or None if none runs."""
    try:
        return int((folder / PID_FILE).read_text())
    except OSError:  # if the folder cannot be used, `hold` says why
        return None


def last_lines(output: str) -> str:
    """Returns the end of a program's output, indented, without the frames of Java's stack traces."""
    lines = [line for line in output.splitlines() if line.strip() and not line.startswith(("\tat ", "\t... "))]
    return "\n".join(f"  {line}" for line in lines[-QUOTED_LINES:])


def _claim(name: str, folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.stat().st_uid != os.geteuid():
            raise ForeshockError(f"The local {name} in {folder} belongs to another user. Choose another home.")
        folder.chmod(0o700)
    except OSError as error:
        raise ForeshockError(f"The local {name} cannot keep its data in {folder}: {error.strerror}.") from error


def _start_keeper(folder: Path, server: Server) -> None:
    (folder / EXIT_FILE).unlink(missing_ok=True)
    if (folder / LOG_FILE).exists():
        (folder / LOG_FILE).replace(folder / f"{LOG_FILE}.previous")
    with (folder / KEEPER_LOCK).open("a") as lock, (folder / LOG_FILE).open("a") as log:
        fcntl.flock(lock, fcntl.LOCK_EX)  # handed over, so that there is no moment when the keeper looks dead
        arguments = [str(folder), json.dumps(asdict(server)), str(lock.fileno())]
        keeper = subprocess.Popen(
            [sys.executable, "-P", "-m", "foreshock.services.keeper", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        )
    threading.Thread(target=keeper.wait, name="reap-keeper", daemon=True).start()


def _await_answer(name: str, folder: Path, answers: Callable[[], bool], starting: bool) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while not answers():
        if (starting and (folder / EXIT_FILE).exists()) or not is_locked(folder / KEEPER_LOCK):
            problem = "stopped while starting"
        elif time.monotonic() > deadline:
            problem = f"did not answer within {START_TIMEOUT_S} s"
        else:
            time.sleep(POLL_S)
            continue
        log = folder / LOG_FILE
        raise ForeshockError(
            f"The local {name} {problem}. Its log, {log}, ends:\n{last_lines(log.read_text(errors='replace'))}"
        )


def _leave(folder: Path, holding: ExitStack) -> None:
    with locked(folder / GATE_LOCK):
        holding.close()
        # If the holders' lock is taken, either others remain, and there is nothing to wait for,
        # or the keeper has it already, and lets go when the server has stopped.
        wait_for_release(folder / (HOLDERS_LOCK if is_locked(folder / HOLDERS_LOCK) else KEEPER_LOCK))
