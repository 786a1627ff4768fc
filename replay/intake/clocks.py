"""Finds the few records whose time, though not in the future, is far from that of all the others.

Once released, a record moves its cluster's clock for good, and all that is earlier is late. So a jump ahead is
believed only if enough records make it together, and if what arrives afterwards does not return to the earlier time.
"""

from dataclasses import dataclass

import numpy as np

from records.schema import DAY_US, MINUTE_US, SECOND_US

JUMP_US = 5 * MINUTE_US
FAR_US = DAY_US
SPAN_MARGIN_US = 30 * DAY_US
QUORUM = 3
OUTNUMBERED = 10
MOST_JUMPS = 16


@dataclass(frozen=True)
class Arrivals:
    """A cluster's held records that would move its clock."""

    time_us: np.ndarray
    partition: np.ndarray
    offset: np.ndarray
    arrived_s: np.ndarray


@dataclass(frozen=True)
class Verdict:
    """Records from `doubted_us` on wait longer than others. Those from `refused_us` on are rejects."""

    doubted_us: float = np.inf
    refused_us: float = np.inf


def judge(held: Arrivals, clock_us: int, now_s: float, allowance_s: float, doubt_s: float) -> Verdict:
    """Splits the times at each jump, and works back from the last group until it finds one to believe."""
    times = np.sort(held.time_us)
    gaps = np.diff(times, prepend=clock_us)
    doubted_us = refused_us = np.inf
    end = len(times)
    for first in np.flatnonzero(gaps > JUMP_US)[::-1][:MOST_JUMPS]:
        from_us, size, end = times[first], end - first, first
        group = np.flatnonzero((held.time_us >= from_us) & (held.time_us < doubted_us))
        waited_s = now_s - held.arrived_s[group].min()
        unanchored = first == 0 and not clock_us
        far, beyond_span = gaps[first] > FAR_US, gaps[first] > SPAN_MARGIN_US and not unanchored
        present = from_us > now_s * SECOND_US - JUMP_US
        contradicted = _returns(held, group, from_us, allowance_s) > OUTNUMBERED * (size - 1 + present)
        unconfirmed = far and size < QUORUM and (not present or (beyond_span and clock_us))
        if not (contradicted or unconfirmed):
            break
        doubted_us = from_us
        if (contradicted and far and waited_s >= allowance_s) or (beyond_span and not present and waited_s >= doubt_s):
            refused_us = from_us
    return Verdict(doubted_us, refused_us)


def beginning_us(time_us: np.ndarray) -> int:
    """Returns when a new cluster begins, passing over a record or two from long before all the others."""
    times = np.sort(time_us)[:QUORUM]
    after_gap = np.flatnonzero(np.diff(times) > SPAN_MARGIN_US) + 1
    return int(times[after_gap[-1] if len(after_gap) else 0])


def _returns(held: Arrivals, group: np.ndarray, from_us: int, allowance_s: float) -> int:
    """Counts the records with a time before the group's that certainly arrived after the first of it."""
    afterwards = held.arrived_s > held.arrived_s[group].min() + allowance_s
    for partition in np.unique(held.partition[group]):
        first_offset = held.offset[group][held.partition[group] == partition].min()
        afterwards |= (held.partition == partition) & (held.offset > first_offset)
    return int(np.count_nonzero(afterwards & (held.time_us < from_us)))
