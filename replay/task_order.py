"""A task's own order within one instant, for sources whose rows are in no order.

Without an end among them, the events go by `PHASES`. With one, no fixed rank will do: the same three events are one
short run (submit, start, end), or a restart (end, submit, start). Those few instants are played through from what
the task was doing before. Nothing later is consulted, so cutting a trace short changes no order.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from records.codes import ENDS, EventType

_WAITING = (EventType.QUEUE, EventType.ENABLE, EventType.UPDATE_PENDING)
PHASES = (EventType.SUBMIT, *_WAITING, EventType.SCHEDULE, EventType.UPDATE_RUNNING, *ENDS)

MOST_TIED = 64
"""An instant with more events of one task than this keeps the source's order: playing it through is quadratic."""


class Event(NamedTuple):
    task: int
    time_us: int
    type: int
    machine: int | None
    ordinal: int


def steps(events: Iterable[Event]) -> Iterator[tuple[int, int]]:
    """Yields each event's `ordinal` and its place within its instant, which is below `MOST_TIED`.

    `events` come by task, time, phase and ordinal. They must include the last event before each tied instant.
    """
    for _, history in groupby(events, attrgetter("task")):
        last: Event | None = None
        for _, group in groupby(history, attrgetter("time_us")):
            left = list(group)
            if len(left) > MOST_TIED:
                yield from ((event.ordinal, 0) for event in left)
                last = max(left, key=attrgetter("ordinal"))
                continue
            for step in range(len(left)):
                last = _next(left, last) if len(left) > 1 else left[0]
                left.remove(last)
                yield last.ordinal, step


def _next(left: list[Event], last: Event | None) -> Event:
    """Picks the event that follows `last`. Where nothing speaks against it, that is the one of the earliest phase."""
    ends = _of(left, *ENDS)
    if not ends:
        return left[0]
    submits, starts = _of(left, EventType.SUBMIT), _of(left, EventType.SCHEDULE)
    stranded = _stranded(ends, starts)
    if last and last.type in (EventType.SCHEDULE, EventType.UPDATE_RUNNING):
        here = [end for end in ends if end.machine == last.machine]
        return (_of(left, EventType.UPDATE_RUNNING) or here or stranded or ends)[0]
    if placed := [end for end in stranded if end.machine is not None]:  # Of a run whose start was not seen.
        return (_of(left, EventType.UPDATE_RUNNING) or placed)[0]
    pending = last.type not in ENDS if last else len(ends) > len(submits)
    if submits and not pending:
        return submits[0]
    closed = [start for start in starts if any(end.machine == start.machine for end in ends)]
    # Killed while pending. Unless a new submit follows, an end that only lacks its machine closes the start instead.
    if stranded and submits and not closed:
        return stranded[0]
    return (_of(left, *_WAITING) or closed or starts or ends)[0]


def _of(events: list[Event], *types: EventType) -> list[Event]:
    return [event for event in events if event.type in types]


def _stranded(ends: list[Event], starts: list[Event]) -> list[Event]:
    """The ends that no start of the instant accounts for, going by machines."""
    machines = [start.machine for start in starts]
    stranded = []
    for end in reversed(ends):
        if end.machine in machines:
            machines.remove(end.machine)
        else:
            stranded.append(end)
    return stranded[::-1]
