"""The small integers that records carry. Frames and tables store them, so a code never changes its meaning."""

from enum import IntEnum


class Kind(IntEnum):
    """What a record is."""

    USAGE = 0
    MACHINE = 1
    ATTRIBUTE = 2
    JOB = 3
    TASK = 4
    REJECT = 5
    MACHINE_USAGE = 6


class EventType(IntEnum):
    """What happened. The first eleven apply to jobs and tasks, the last three to machines."""

    SUBMIT = 0
    QUEUE = 1
    ENABLE = 2
    SCHEDULE = 3
    EVICT = 4
    FAIL = 5
    FINISH = 6
    KILL = 7
    LOST = 8
    UPDATE_PENDING = 9
    UPDATE_RUNNING = 10
    ADD = 11
    REMOVE = 12
    UPDATE = 13


class Tier(IntEnum):
    """A band of priorities, from least to most protected."""

    FREE = 0
    BATCH = 1
    MID = 2
    PRODUCTION = 3
    MONITORING = 4


class Verdict(IntEnum):
    """The KNN's three classes of run."""

    FINISH = 0
    FAIL = 1
    OTHER = 2


ENDS = (EventType.EVICT, EventType.FAIL, EventType.FINISH, EventType.KILL, EventType.LOST)
FAILURES = (EventType.FAIL, EventType.LOST)
CLOCK_KINDS = (Kind.USAGE, Kind.JOB, Kind.TASK, Kind.MACHINE_USAGE)
"""The kinds whose times move a cluster's clock."""
