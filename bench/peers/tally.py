"""The fading counts of `streams/tally.py`, as plain objects."""

from math import exp, nan
from struct import Struct as Packing

from msgspec import Struct

from models.features import HISTORY
from records.codes import EventType
from records.schema import DAY_US, HOUR_US, MINUTE_US, SECOND_US

RUN_PACE, JOB_PACE = (15 * MINUTE_US, DAY_US), (HOUR_US, 7 * DAY_US)
EVICT, FAIL, FINISH, KILL, LOST = (EventType[name].value for name in ("EVICT", "FAIL", "FINISH", "KILL", "LOST"))
FAILURES = {FAIL, LOST}

_pack = Packing(f"{len(HISTORY)}f").pack


def share(part: float, whole: float) -> float:
    return (part if part > 0 else 0) / (whole + 0.5) if whole > 0.01 else nan


def blend(mean: float, value: float, weight: float) -> float:
    if not value > 0:
        return mean
    return mean * (value / mean) ** weight if mean else value


class Tally(Struct, array_like=True, gc=False):
    quick_us: int
    slow_us: int
    faded_us: int = 0
    started_us: int = 0
    failed_us: int = 0
    finished_us: int = 0
    running: int = 0
    streak: int = 0
    last_outcome: int = 0
    recent_ends: float = 0.0
    recent_failures: float = 0.0
    starts: float = 0.0
    ends: float = 0.0
    failures: float = 0.0
    finishes: float = 0.0
    evictions: float = 0.0
    retry_ends: float = 0.0
    retry_evictions: float = 0.0
    retry_failures: float = 0.0
    last_few: float = 0.0
    last_many: float = 0.0
    failed_length_s: float = 0.0
    finished_length_s: float = 0.0
    # The windows of a job's tasks close together, and all read the same history.
    read: bytes = b""
    read_as_retry: bool = False

    def fade(self, now_us: int) -> None:
        quick, slow = exp((self.faded_us - now_us) / self.quick_us), exp((self.faded_us - now_us) / self.slow_us)
        self.faded_us, self.read = now_us, b""
        self.starts *= slow
        if self.streak:
            self.recent_ends *= quick
            self.recent_failures *= quick
            self.ends *= slow
            self.failures *= slow
            self.finishes *= slow
            self.evictions *= slow
            self.retry_ends *= slow
            self.retry_evictions *= slow
            self.retry_failures *= slow

    def add_running(self, change: int) -> None:
        self.running += change
        self.read = b""

    def count_start(self, now_us: int) -> None:
        if now_us > self.faded_us:
            self.fade(now_us)
        self.starts += 1
        self.started_us, self.read = now_us, b""

    def count_end(self, now_us: int, outcome: int, length_s: float, retry: bool) -> None:
        if now_us > self.faded_us:
            self.fade(now_us)
        failed = outcome in FAILURES
        self.recent_ends += 1
        self.ends = ends = self.ends + 1
        self.retry_ends += retry
        self.last_outcome, self.read = outcome, b""
        weight = 1 / ends
        self.last_few += (failed - self.last_few) * (weight if weight > 0.3 else 0.3)
        self.last_many += (failed - self.last_many) * (weight if weight > 0.03 else 0.03)
        if failed:
            self.streak = self.streak + 1 if self.streak > 0 else 1
            self.recent_failures += 1
            self.failures += 1
            self.retry_failures += retry
            self.failed_us = now_us
            self.failed_length_s = blend(self.failed_length_s, length_s, 0.2)
            return
        self.streak = self.streak - 1 if self.streak < 0 else -1
        if outcome == FINISH:
            self.finishes += 1
            self.finished_us = now_us
            self.finished_length_s = blend(self.finished_length_s, length_s, 0.2)
        elif outcome == EVICT:
            self.evictions += 1
            self.retry_evictions += retry

    def history(self, now_us: int, retry: bool) -> bytes:
        """Returns a HISTORY row."""
        if now_us > self.faded_us:
            self.fade(now_us)
        elif self.read and self.read_as_retry == retry:
            return self.read
        ends, failures, recent, streak = self.ends, self.failures, self.recent_failures, self.streak
        peers = self.retry_ends if retry else ends - self.retry_ends
        per_end = 1 / (ends + 0.5) if ends > 0.01 else nan
        self.read_as_retry = retry
        self.read = _pack(
            ends,
            self.running,
            recent if recent > 0.01 else 0,
            share(recent, self.recent_ends),
            failures * per_end,
            share(failures, self.starts),
            peers if peers > 0 else 0,
            share(self.retry_failures if retry else failures - self.retry_failures, peers),
            self.finishes * per_end,
            self.evictions * per_end,
            self.last_few if streak else nan,
            self.last_many if streak else nan,
            streak,
            self.last_outcome,
            (now_us - self.failed_us) / SECOND_US if self.failed_us else nan,
            (now_us - self.finished_us) / SECOND_US if self.finished_us else nan,
            (now_us - self.started_us) / SECOND_US if self.started_us else nan,
            self.failed_length_s or nan,
            self.finished_length_s or nan,
        )
        return self.read
