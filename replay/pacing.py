"""Holds a replay to a multiple of real time."""

import time
from collections.abc import Callable

from records.schema import SECOND_US

TICK_S = 0.25
"""Records that fall due within this time leave together: each frame costs its worker a transaction."""


class Pace:
    """`speed` is seconds of the trace per second. The clock starts when the first record is asked about."""

    def __init__(
        self,
        speed: float,
        earliest_us: int,
        now: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._us_per_s, self._earliest_us = speed * SECOND_US, earliest_us
        self._now, self._sleep = now, sleep
        self._origin: tuple[float, int] | None = None

    def wait_for(self, time_us: int) -> int:
        """Returns, once a record of that time is due, the time up to which records are due."""
        started_s, origin_us = self._origin = self._origin or (self._now(), max(time_us, self._earliest_us))
        early_s = (time_us - origin_us) / self._us_per_s - (self._now() - started_s)
        if early_s > 0:
            self._sleep(max(early_s, TICK_S))
        return max(time_us, origin_us + int(min((self._now() - started_s) * self._us_per_s, 2**62)))
