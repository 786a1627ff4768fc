"""The step: (state, frame) -> results. It does no I/O and reads no clock.

Its results depend only on the order of each family's records: not on where frames end, on which other families share
the partition, or on whether the state came from a checkpoint.
"""

from collections import defaultdict

import pyarrow as pa

from models.file import Model
from records.policy import Policy
from records.results import EXAMPLES, KILLERS, LABELS, MEETINGS, RESCORES, Results
from streams import outputs
from streams.expiry import SWEEP_US, sweep
from streams.follow import follow
from streams.inputs import read_inputs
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


def _pass_time(state: State, now_us: int) -> None:
    if now_us // SWEEP_US > state.now_us // SWEEP_US:
        sweep(state, now_us // SWEEP_US * SWEEP_US)
    state.now_us = max(state.now_us, now_us)
    state.alerts.advance(state.now_us)
