"""The short list of a partition's riskiest running tasks."""

import math

import numpy as np
import pyarrow as pa

from records.results import RISKIEST
from streams.compiled import kernel
from streams.layout import RUNNING
from streams.state import State


def riskiest(state: State, count: int) -> pa.Table:
    """Returns the `count` running tasks with the highest risk, and then those that lead the `count` riskiest jobs.

    So one large job does not hide the others. Ties go by a hash of the ids, the same on every partition.
    """
    tasks, jobs = state.tasks.used, state.jobs.used
    risk, key = np.full(len(tasks), -np.inf, np.float32), np.zeros(len(tasks), np.int64)
    leaders = np.zeros(len(jobs), np.int32)
    _survey(tasks, jobs["alloc_set"].copy(), risk, key, leaders)
    chosen = np.union1d(_highest(risk, key, count), leaders[_highest(risk[leaders], key[leaders], count)])
    top = tasks.take(chosen[_highest(risk[chosen], key[chosen], len(chosen))])
    names = [state.heap.texts(jobs["name"][top["job"]]), state.heap.texts(top["name"])]
    return pa.table([*names, top["watch"]["risk_us"], top["watch"]["risk"], top["key"]], schema=RISKIEST)


@kernel
def _survey(tasks: np.ndarray, alloc_sets: np.ndarray, risk: np.ndarray, key: np.ndarray, leaders: np.ndarray) -> None:
    """Notes the risk and key of each task that counts, and each job's riskiest one, in a single pass."""
    for slot in range(len(tasks)):
        task = tasks[slot]
        if task.status == RUNNING and not math.isnan(task.watch.risk) and not alloc_sets[task.job]:
            risk[slot], key[slot] = task.watch.risk, task.key
            leader = leaders[task.job]
            if risk[slot] > risk[leader] or (risk[slot] == risk[leader] and key[slot] < key[leader]):
                leaders[task.job] = slot


def _highest(risk: np.ndarray, tie: np.ndarray, count: int) -> np.ndarray:
    """Returns the places of the highest risks, in order, and sorts little more than those."""
    least = np.partition(risk, -count)[-count] if len(risk) > count > 0 else 0
    places = np.flatnonzero(risk >= max(least, 0))
    return places[np.lexsort((tie[places], -risk[places]))[:count]]
