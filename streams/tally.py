"""Fading counts of how runs or jobs have ended, and the features that are read from them."""

import math

from records.codes import EventType
from records.schema import DAY_US, HOUR_US, MINUTE_US, SECOND_US
from streams.compiled import inner
from streams.layout import Row

RUN_PACE = (15 * MINUTE_US, DAY_US)
JOB_PACE = (HOUR_US, 7 * DAY_US)
"""The times in which the quick and the slow counts fade to 1/e."""

Pace = tuple[int, int]


@inner
def is_failure(outcome: int) -> bool:
    return outcome in (EventType.FAIL.value, EventType.LOST.value)


@inner
def is_end(event_type: int) -> bool:
    return EventType.EVICT.value <= event_type <= EventType.LOST.value


@inner
def known_or(value: float, otherwise: float) -> float:
    return otherwise if math.isnan(value) else value


@inner
def seconds_since(then_us: int, now_us: int) -> float:
    return max(now_us - then_us, 0) / SECOND_US if then_us else math.nan


@inner
def blend(mean: float, value: float, weight: float) -> float:
    """Moves a geometric mean towards a value. A mean of 0 is none yet, and so is a value that is not above 0."""
    if not 0 < value < math.inf:
        return mean
    return mean * (value / mean) ** weight if mean else value


@inner
def _fade(tally: Row, now_us: int, pace: Pace) -> None:
    if now_us <= tally.faded_us:
        return
    quick, slow = math.exp((tally.faded_us - now_us) / pace[0]), math.exp((tally.faded_us - now_us) / pace[1])
    tally.faded_us = now_us
    tally.recent_ends *= quick
    tally.recent_failures *= quick
    tally.starts *= slow
    tally.ends *= slow
    tally.failures *= slow
    tally.finishes *= slow
    tally.evictions *= slow
    tally.retry_ends *= slow
    tally.retry_evictions *= slow
    tally.retry_failures *= slow


@inner
def count_start(tally: Row, now_us: int, pace: Pace) -> None:
    _fade(tally, now_us, pace)
    tally.starts += 1
    tally.started_us = now_us


@inner
def count_end(tally: Row, now_us: int, pace: Pace, outcome: int, length_s: float, retry: bool) -> None:
    _fade(tally, now_us, pace)
    failed = is_failure(outcome)
    tally.recent_ends += 1
    tally.ends += 1
    tally.retry_ends += retry
    tally.last_outcome = outcome
    tally.last_few += (failed - tally.last_few) * max(0.3, 1 / tally.ends)
    tally.last_many += (failed - tally.last_many) * max(0.03, 1 / tally.ends)
    tally.streak = max(tally.streak, 0) + 1 if failed else min(tally.streak, 0) - 1
    if failed:
        tally.recent_failures += 1
        tally.failures += 1
        tally.retry_failures += retry
        tally.failed_us = now_us
        tally.failed_length_s = blend(tally.failed_length_s, length_s, 0.2)
    elif outcome == EventType.FINISH:
        tally.finishes += 1
        tally.finished_us = now_us
        tally.finished_length_s = blend(tally.finished_length_s, length_s, 0.2)
    elif outcome == EventType.EVICT:
        tally.evictions += 1
        tally.retry_evictions += retry


@inner
def share(part: float, whole: float) -> float:
    """A share that leans to 0 while there is little to go by, and is unknown while there is nothing."""
    return max(part, 0) / (whole + 0.5) if whole > 0.01 else math.nan


@inner
def read_history(tally: Row, now_us: int, pace: Pace, retry: bool, history: Row) -> None:
    """Fills a HISTORY row."""
    _fade(tally, now_us, pace)
    history.ended = tally.ends
    history.running = tally.running
    history.recent_failures = tally.recent_failures if tally.recent_failures > 0.01 else 0
    history.recent_share = share(tally.recent_failures, tally.recent_ends)
    history.share = share(tally.failures, tally.ends)
    history.per_start = share(tally.failures, tally.starts)
    history.peers = tally.retry_ends if retry else max(tally.ends - tally.retry_ends, 0)
    history.peer_share = share(tally.retry_failures if retry else tally.failures - tally.retry_failures, history.peers)
    history.finish_share = share(tally.finishes, tally.ends)
    history.evict_share = share(tally.evictions, tally.ends)
    history.last_few = tally.last_few if tally.streak else math.nan
    history.last_many = tally.last_many if tally.streak else math.nan
    history.streak = tally.streak
    history.last_outcome = tally.last_outcome
    history.since_failure_s = seconds_since(tally.failed_us, now_us)
    history.since_finish_s = seconds_since(tally.finished_us, now_us)
    history.since_start_s = seconds_since(tally.started_us, now_us)
    history.failed_length_s = tally.failed_length_s if tally.failed_length_s else math.nan
    history.finished_length_s = tally.finished_length_s if tally.finished_length_s else math.nan
