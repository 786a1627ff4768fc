"""Turns successive statuses of one container into the starts and ends of its runs, each exactly once.

A status shows at most two runs, and numbers them by `restartCount`. Runs that fell between two statuses are known
only by that count.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from replay.collectors.kubernetes.endings import FAILURES, MADE_UP, Ending
from replay.collectors.kubernetes.objects import ContainerStatus, Phase, seconds

UNSEEN = "NotSeen"
BACKING_OFF = "CrashLoopBackOff"

SETTLED_S = 600
"""The kubelet forgives a container its crashes once it has run for this long."""

MOST_UNSEEN = 1000
MOST_EARLIER = 2
"""Of a loop that began before the watching did, this many runs are told of beside those that the status shows.

The third failure, which opens the alert, is then one whose reason and exit code are known.
"""


class Task(Struct, omit_defaults=True):
    """What has been said of one container."""

    said_s: float = 0
    run: int = -1
    run_id: str = ""
    started_s: float | None = None
    running: bool = False
    restarts: int = 0
    failed: bool = False
    """Its latest run to end was a failure."""
    backed_off: bool = False
    """The kubelet has held it back, and it has not settled since."""
    waiting: bool = False
    stuck: str | None = None
    resources: dict[str, Any] = {}


class Step(NamedTuple):
    """An event of a task. A time that is `guessed` is not the source's."""

    type: str
    time_s: float
    reason: str | None = None
    exit_code: int | None = None
    guessed: bool = False


class _Run(NamedTuple):
    number: int
    id: str
    started_s: float | None
    end: Phase | None


def pass_over_history(task: Task, status: ContainerStatus, now_s: float) -> None:
    """Readies the task of a container that is older than the watching. Its restarts count only if they go on."""
    if runs := _runs(status):
        task.run = runs[0].number - 1
        if task.run >= 0 and _is_looping(status, runs, now_s):
            earlier = min(runs[0].number, MOST_EARLIER)
            task.run -= earlier
            task.said_s = max(task.said_s, (runs[0].started_s or now_s) - 60 * (earlier + 1))


def follow(
    task: Task, status: ContainerStatus, judge: Callable[[Phase], Ending], stays_up: bool, now_s: float
) -> Iterator[Step]:
    """Yields what is new in the status, in order, and brings `task` up to date. `stays_up` is true of a service."""
    task.backed_off |= _waiting_for(status) == BACKING_OFF
    runs = _renumbered(task, status, _runs(status))
    task.restarts = status.restart_count
    for run in runs:
        if run.number < task.run or (run.number == task.run and not (task.running and run.end)):
            continue
        ending = _ending(task, run, judge, stays_up) if run.end else None
        finished_s = (run.end and seconds(run.end.finished_at)) or now_s
        if run.number > task.run:
            if run.end and run.end.reason in MADE_UP and not run.id:
                continue
            started_s = run.started_s or finished_s
            yield from _unseen(task, run.number, started_s, ending)
            task.run, task.run_id, task.started_s, task.running = run.number, run.id, run.started_s, True
            task.waiting, task.stuck = False, None
            yield Step("schedule", started_s)
        if ending:
            yield close(task, ending, finished_s)
    task.waiting |= bool(status.state.waiting) and not task.running


def close(task: Task, ending: Ending, time_s: float) -> Step:
    if task.running:
        task.failed = ending.type in FAILURES
    task.running, task.waiting, task.stuck = False, False, None
    return Step(ending.type, time_s, ending.reason, ending.exit_code)


def _runs(status: ContainerStatus) -> list[_Run]:
    """A container that waits has the count of the run that ended last. The count rises when the next one starts."""
    state, last, count = status.state, status.last_state.terminated, status.restart_count
    present = state.terminated or state.running
    runs = []
    if last and (number := count - bool(present)) >= 0:
        runs.append(_Run(number, last.container_id, seconds(last.started_at), last))
    if present:
        run_id = present.container_id if state.terminated else status.container_id
        runs.append(_Run(count, run_id, seconds(present.started_at), state.terminated))
    return runs


def _renumbered(task: Task, status: ContainerStatus, runs: list[_Run]) -> list[_Run]:
    """Mends the ways in which the count misleads. Only a container's id proves that a run is another."""
    if not runs or task.run < 0:
        return runs
    newest = runs[-1]
    is_another = newest.id and task.run_id and newest.id != task.run_id
    if newest.end and newest.number == task.run + 1:
        # The count has run ahead: the next container is being created, or the kubelet has lost this one.
        could_be = task.running or task.restarts == status.restart_count or _waiting_for(status) == ""
        if could_be and (newest.end.reason in MADE_UP or not is_another):
            return [run._replace(number=run.number - 1) for run in runs]
    if newest.number > task.run:
        return runs
    if is_another and (newest.started_s or 0) > (task.started_s or 0):
        # The count has begun again: a node that restarts can forget its containers.
        unknown = [run for run in runs if (run.started_s or 0) > (task.started_s or 0)]
        task.run = unknown[0].number - 1
    elif newest.number == task.run and not (newest.end or task.running) and (not newest.id or newest.id != task.run_id):
        # It runs under the number of a run that has ended: the count was ahead when that end was first seen.
        task.run -= 1
    return runs


def _ending(task: Task, run: _Run, judge: Callable[[Phase], Ending], stays_up: bool) -> Ending:
    assert run.end
    ending = judge(run.end)
    if _length_s(run) >= SETTLED_S:
        task.backed_off = False
    return ending._replace(type="fail") if ending.type == "finish" and stays_up and task.backed_off else ending


def _unseen(task: Task, next_run: int, next_s: float, next_ending: Ending | None) -> Iterator[Step]:
    """Tells of what must have happened before `next_run`. It is spread over the gap, and ends as that run did.

    A container is only restarted when it has ended by itself, and unless it is seen to exit with 0, it has failed.
    """
    count = min(next_run - task.run - 1, MOST_UNSEEN)
    ending = Ending("finish" if next_ending and next_ending.type == "finish" else "fail", _unseen_reason(next_ending))
    since_s = task.said_s
    gap_s = max(next_s - since_s, 0) / (count + task.running + 1)
    if task.running:
        since_s += gap_s
        yield close(task, ending, since_s)._replace(guessed=True)
    for number in range(1, count + 1):
        task.running = True
        yield Step("schedule", since_s + number * gap_s, guessed=True)
        yield close(task, ending, since_s + number * gap_s)._replace(guessed=True)


def _unseen_reason(next_ending: Ending | None) -> str:
    """An alert can open on such a run, and must not leave out what is known."""
    if next_ending and next_ending.type == "fail" and next_ending.exit_code is not None:
        return f"{UNSEEN}: a later run ended with {next_ending.reason}, exit code {next_ending.exit_code}"
    return UNSEEN


def _is_looping(status: ContainerStatus, runs: list[_Run], now_s: float) -> bool:
    if _waiting_for(status) == BACKING_OFF:
        return True
    ended = [run for run in runs if run.end]
    end = ended[-1].end if ended else None
    is_recent = end and end.exit_code and (seconds(end.finished_at) or 0) > now_s - SETTLED_S
    return bool(is_recent) and all(_length_s(run) < SETTLED_S for run in ended)


def _length_s(run: _Run) -> float:
    finished_s = run.end and seconds(run.end.finished_at)
    return finished_s - run.started_s if finished_s and run.started_s else 0


def _waiting_for(status: ContainerStatus) -> str | None:
    return status.state.waiting.reason if status.state.waiting else None
