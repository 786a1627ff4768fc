"""Recognises killer tasks, those that will fail again and again, as they restart.

A day of a large cluster has some forty of them, too few to fit a model to, so these are rules.
"""

import numpy as np

from records.codes import FAILURES

COSTLY_S = 300
"""Waiting for one more failure of a run longer than this costs more than a false flag."""

HORIZON_S = 8 * 3600
"""A task is flagged early only if, at its present pace, it would become a killer within this time."""


def is_killer(rows: np.ndarray, killer_failures: int) -> np.ndarray:
    """Takes the features of runs at their start."""
    job = rows["job"]
    too_slow = (killer_failures - rows["failures"]) * rows["last_length_s"] > HORIZON_S
    # Where siblings finish, retries do work, and the scheduler gives up on the few that do not.
    hopeless = ~(job["finish_share"] > 0.1)
    job_failures = job["share"] * job["ended"]
    alone = hopeless & (2 * rows["failures"] >= job_failures)
    costly = rows["last_length_s"] > COSTLY_S
    out_of_memory = rows["last_memory"] >= 0.95
    worst = hopeless & (rows["streak"] >= rows["job_worst_streak"])
    needed = np.select([out_of_memory | (alone & costly), alone | (worst & costly)], [0.3, 0.4], 0.7)
    # After an eviction, the last run's length and memory say nothing of how the task fails.
    just_failed = np.isin(rows["last_outcome"], FAILURES)
    by_itself = just_failed & (rows["streak"] >= np.maximum(np.round(needed * killer_failures), 2)) & ~too_slow
    storm = (job_failures >= 200 * killer_failures) & (rows["job_retries"] >= 10) & (rows["job_retry_share"] >= 0.9)
    return (rows["retry"] > 0) & (by_itself | (storm & hopeless))
