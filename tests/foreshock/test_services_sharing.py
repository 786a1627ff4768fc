"""The life of services and child processes. A small stand-in plays the server, so that races can be run many times."""

import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from foreshock.services.cache import fetch_once
from foreshock.services.child import child_process
from foreshock.services.keeper import Server
from foreshock.services.sharing import hold, server_pid
from records.errors import ForeshockError

pytestmark = pytest.mark.timeout(60)

# `mkdir` fails if two servers run at once, or if the last was not stopped cleanly.
STAND_IN = "trap 'sleep 0.1; rmdir up; exit' TERM; mkdir up || exit 1; while :; do sleep 0.02; done"


def stand_in(folder, script=STAND_IN):
    server = Server(["sh", "-c", script], signal.SIGTERM, {"cwd": str(folder)})
    return hold("stand-in", folder, lambda: server, lambda: (folder / "up").exists() and bool(server_pid(folder)))


@contextmanager
def other_process(role, folder):
    """Runs this file as a program. Yields the process, and the id of the one that it started."""
    command = [sys.executable, __file__, role, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as process:
        yield process, int(process.stdout.readline())


def is_running(pid):
    try:
        return "\nState:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_for_end(pid):
    while is_running(pid):
        time.sleep(0.02)


def test_the_starter_may_leave_first(tmp_path):
    with other_process("holder", tmp_path) as (starter, pid), stand_in(tmp_path):
        starter.communicate()
        time.sleep(0.3)
        assert server_pid(tmp_path) == pid
        assert (tmp_path / "up").exists()
    assert not is_running(pid)
    assert not (tmp_path / "up").exists()


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_it_stops_cleanly_when_its_holders_whole_group_is_signalled(tmp_path, ending):
    with other_process("holder", tmp_path) as (holder, pid):
        os.killpg(holder.pid, ending)
        wait_for_end(pid)
    assert not (tmp_path / "up").exists()


def test_the_server_does_not_outlive_its_keeper(tmp_path):
    with stand_in(tmp_path):
        pid = server_pid(tmp_path)
        os.kill(int(Path(f"/proc/{pid}/status").read_text().partition("\nPPid:")[2].split()[0]), signal.SIGKILL)
        wait_for_end(pid)


def test_holders_that_come_and_go_never_lose_the_server(tmp_path):
    def visit(seed):
        pauses = random.Random(seed)
        for _ in range(8):
            time.sleep(pauses.uniform(0, 0.4))
            with stand_in(tmp_path):
                pid = server_pid(tmp_path)
                time.sleep(pauses.uniform(0, 0.15))
                assert server_pid(tmp_path) == pid
                assert (tmp_path / "up").exists()

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(visit, range(3)))
    assert server_pid(tmp_path) is None


def test_a_failed_start_quotes_the_log_and_can_be_tried_again(tmp_path):
    with pytest.raises(ForeshockError, match=r"(?s)server\.log.*no room"), stand_in(tmp_path, "echo no room; exit 3"):
        pass
    with stand_in(tmp_path):
        assert is_running(server_pid(tmp_path))


def test_a_file_in_place_of_the_home_is_named(tmp_path):
    (tmp_path / "home").touch()
    with pytest.raises(ForeshockError, match="cannot keep its data in"), stand_in(tmp_path / "home" / "service"):
        pass


def test_a_grandchild_dies_with_the_parent(tmp_path):
    with other_process("parent", tmp_path) as (parent, grandchild):
        assert is_running(grandchild)
        parent.kill()
        wait_for_end(grandchild)


def test_a_child_outlives_the_thread_that_started_it():
    with ExitStack() as stack:
        with ThreadPoolExecutor(1) as thread:
            child = thread.submit(stack.enter_context, child_process(["sleep", "60"])).result()
        time.sleep(0.2)
        assert child.poll() is None
    assert child.returncode == -signal.SIGTERM


def test_a_child_that_will_not_stop_is_killed():
    with child_process(["sh", "-c", "trap '' TERM; echo; exec sleep 60"], grace_s=0.1, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
    assert child.returncode == -signal.SIGKILL


def test_a_fetch_happens_once_and_a_broken_one_leaves_nothing(tmp_path):
    fills = []

    def broken(folder):
        (folder / "half").touch()
        raise OSError("disk full")

    def fill(folder):
        fills.append(list(folder.iterdir()))
        time.sleep(0.1)

    with pytest.raises(ForeshockError, match="disk full"):
        fetch_once("a program", tmp_path / "program", broken)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: fetch_once("a program", tmp_path / "program", fill), range(4)))
    assert fills == [[]]


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs inherit it ignored
    role, folder = sys.argv[1], Path(sys.argv[2])
    with stand_in(folder) if role == "holder" else child_process(["sh", "-c", "sleep 60 & echo $!; wait"]):
        if role == "holder":
            print(server_pid(folder), flush=True)
        sys.stdin.read()
