"""How often each task has failed, and what killers use. A task moves from one row to the next as it fails."""

import numpy as np

from storage.aggregate_tables import KILLER_USAGE, TASK_FAILURES
from storage.totals import Chunk
from streams.aggregates.facts import Facts
from streams.aggregates.lives import Mark
from streams.aggregates.summing import summed


def task_failures(facts: Facts) -> Chunk | None:
    parts: list[dict] = []
    if new := np.count_nonzero(facts.marked(Mark.NEW_TASK)):
        parts.append({"failures": 0, "killer": False, "tasks": np.array([new])})
    if len(failed := facts.verdicts) and len(failed := failed.take(failed["failed"].nonzero()[0])):
        parts.append({"failures": failed["failures"] - 1, "killer": failed["killer"], "tasks": -1})
        parts.append({"failures": failed["failures"], "killer": failed["killer"] | failed["became_killer"], "tasks": 1})
    return summed(TASK_FAILURES, *parts) if parts else None


def killer_usage(facts: Facts) -> Chunk | None:
    if not len(facts.used) and not facts.killer_pasts.any():
        return None
    moves = ((facts.windows["killer"], facts.used), (False, -facts.killer_pasts), (True, facts.killer_pasts))
    parts = [{"killer": killer, **dict(zip(KILLER_USAGE.sums, used.T, strict=True))} for killer, used in moves]
    return summed(KILLER_USAGE, *parts)
