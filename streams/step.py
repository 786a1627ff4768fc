"""The step: (state, frame) -> results. It does no I/O and reads no clock.

Its results depend only on the order of each family's records: not on where frames end, on which other families share
the partition, or on whether the state came from a checkpoint.
"""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from models.file import Model
from records.policy import Policy
from records.results import EXAMPLES, KILLERS, LABELS, MEETINGS, RESCORES, RISKIEST, Results
from streams import outputs
from streams.expiry import SWEEP_US, sweep
from streams.follow import follow
from streams.inputs import read_inputs
from streams.layout import RUNNING
from streams.periods import periods
from streams.scoring import examples, score
from streams.state import State
from streams.troubles import read_signals
from streams.watch import watch

_TABLES = {"meetings": MEETINGS, "rescores": RESCORES, "killers": KILLERS, "examples": EXAMPLES, "labels": LABELS}
_EMPTY = {name: schema.empty_table() for name, schema in _TABLES.items()}


def step(state: State, records: pa.Table, clock_us: int, model: Model | None, policy: Policy) -> Results:
    """Brings `state` up to date with the records, which are in order and have `seq` and `family`.

    `clock_us` is the cluster's event time after them, or 0: no later record is earlier, unless it is marked late.
    Without a model there are runs, the join and crash loops, but no risks, forecasts or examples.
    """
    derived = outputs.Derived(records.num_rows)
    tables: dict[str, list[pa.Table]] = defaultdict(list)
    for first, last, begins_us in periods(records, state.now_us, SWEEP_US) if len(records) else ():
        _pass_time(state, begins_us)
        inputs = read_inputs(state, records.slice(first, last - first))
        while first < last:
            journal = follow(state, inputs, derived.joined[first:last])
            forecasts = score(journal, model, policy) if model else None
            signals = watch(journal, policy, state.now_us)
            for signal in read_signals(signals, journal, state.heap, model) if len(signals) else ():
                state.alerts.hear(signal, policy)
            derived.fill(first, journal, forecasts)
            for name, table in outputs.tables(journal, state.heap, scored=model is not None):
                tables[name].append(table)
            tables["examples"] += examples(journal, state.heap) if model else []
            first, inputs = first + len(journal.inputs), inputs[len(journal.inputs) :]
    _pass_time(state, clock_us)
    found = {name: pa.concat_tables(tables[name]) if tables[name] else _EMPTY[name] for name in _TABLES}
    return Results(derived.added_to(records), **found, alerts=state.alerts.ledger.take_changes())


def riskiest(state: State, count: int) -> pa.Table:
    """Returns the `count` running tasks with the highest risk, and then those that lead the `count` riskiest jobs.

    So one large job does not hide the others. Ties go by a hash of the ids, the same on every partition.
    """
    tasks = state.tasks.used
    risk, job = tasks["watch"]["risk"], tasks["job"]
    slots = np.flatnonzero((tasks["status"] == RUNNING) & ~np.isnan(risk) & ~state.jobs.rows["alloc_set"][job])
    risk, key, job = risk[slots], tasks["key"][slots], job[slots]
    leaders = _least_of_each(job, -risk)
    leaders = leaders[_least_of_each(job[leaders], key[leaders])]
    chosen = np.union1d(_highest(risk, key, count), leaders[_highest(risk[leaders], key[leaders], count)])
    top = tasks[slots[chosen[_highest(risk[chosen], key[chosen], len(chosen))]]]
    names = [state.heap.texts(state.jobs.rows["name"][top["job"]]), state.heap.texts(top["name"])]
    return pa.table([*names, top["watch"]["risk_us"], top["watch"]["risk"], top["key"]], schema=RISKIEST)


def _highest(risk: np.ndarray, tie: np.ndarray, count: int) -> np.ndarray:
    """Returns the places of the highest risks, in order, and sorts little more than those."""
    places = np.flatnonzero(risk >= (np.partition(risk, -count)[-count] if len(risk) > count > 0 else -np.inf))
    return places[np.lexsort((tie[places], -risk[places]))[:count]]


def _least_of_each(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Returns the places of the values that are the least of their group."""
    least = np.full(groups.max(initial=0) + 1, values.max(initial=0))
    np.minimum.at(least, groups, values)
    return np.flatnonzero(values == least[groups])


def _pass_time(state: State, now_us: int) -> None:
    if now_us // SWEEP_US > state.now_us // SWEEP_US:
        sweep(state, now_us // SWEEP_US * SWEEP_US)
    state.now_us = max(state.now_us, now_us)
    state.alerts.advance(state.now_us)
