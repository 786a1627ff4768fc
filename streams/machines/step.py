"""The machines step: (state, records by machine) -> findings. It does no I/O and reads no clock.

Its findings depend only on each machine's records and on the cluster's clock: not on where frames end, on which other
machines share the partition, or on whether the state came from a checkpoint.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from models.file import Model
from models.norms import Norms
from records.policy import Policy
from records.results import MACHINE_WINDOWS, AlertChange, Results
from streams.machines.alerts import raise_alerts, resolve_quiet
from streams.machines.closed import Closed, portions
from streams.machines.judging import Judgement, judge
from streams.machines.layout import window_of
from streams.machines.scoring import NO_EXAMPLES, Predictions, predict
from streams.machines.state import Machines

SWEEP_WINDOWS = 12
MOST_WAITING_FRAMES, MOST_WAITING_RECORDS = 64, 4096

_NO_WINDOWS = MACHINE_WINDOWS.empty_table()


@dataclass(frozen=True)
class Findings:
    windows: pa.Table = field(default_factory=lambda: _NO_WINDOWS)
    examples: pa.Table = field(default_factory=lambda: NO_EXAMPLES)
    alerts: list[AlertChange] = field(default_factory=list)

    def added_to(self, results: Results) -> Results:
        examples = pa.concat_tables([results.examples, self.examples]) if len(self.examples) else results.examples
        return replace(results, machine_windows=self.windows, examples=examples, alerts=results.alerts + self.alerts)


def step(state: Machines, by_machine: pa.Table, clock_us: int, model: Model | None, policy: Policy) -> Findings:
    """Brings `state` up to date with a partition's share of `records.placement`'s stream.

    `clock_us` is the cluster's event time after the records. The windows that it has passed are closed, and judged by
    `model`. Without one the norms are the tasks' own, and there are no predictions or examples.
    """
    if len(by_machine):
        state.waiting.append(by_machine)
    before, window = state.window, max(state.window, window_of(clock_us))
    crowded = len(state.waiting) >= MOST_WAITING_FRAMES or sum(map(len, state.waiting)) >= MOST_WAITING_RECORDS
    if window == before and not crowded:
        return Findings()
    windows, examples = [], []
    for closed in (portion for rows in state.catch_up(window) for portion in portions(state, *rows)):
        judgement = judge(closed, model.norms if model else Norms())
        record = raise_alerts(state, closed, judgement, policy)
        predictions = predict(closed, judgement, record, model)
        windows.append(_windows(closed, judgement, predictions))
        examples.append(predictions.examples)
    if window > before and state.ledger.open:
        resolve_quiet(state, policy)
    if window // SWEEP_WINDOWS > before // SWEEP_WINDOWS or (window > before and state.is_littered()):
        state.sweep()
    if not windows:
        return Findings(alerts=state.ledger.take_changes())
    return Findings(pa.concat_tables(windows), pa.concat_tables(examples), state.ledger.take_changes())


def _windows(closed: Closed, judgement: Judgement, predictions: Predictions) -> pa.Table:
    online, judged = closed["online"], closed.count(~np.isnan(judgement.excess))
    cpu, memory = closed["cpu"] * closed["share"], closed["memory"] * closed["share"]
    excess = closed.total(judgement.excess) - closed.total(-judgement.excess)
    columns = {
        "machine": closed.machines,
        "time_us": closed.ends_us,
        "tasks": closed.sizes,
        "online_tasks": closed.count(online),
        "measured_tasks": closed.count(closed["seconds"] > 0),
        "online_cpu": closed.total(cpu * online),
        "offline_cpu": closed.total(cpu * ~online),
        "online_memory": closed.total(memory * online),
        "offline_memory": closed.total(memory * ~online),
        **{name: pa.array(closed.of_groups(name), from_pandas=True) for name in ("cpu_capacity", "memory_capacity")},
        "platform": closed.platforms,
        "judged_tasks": judged,
        "victims": closed.count(judgement.interfered),
        "slowdown": pa.array(np.exp(excess / np.maximum(judged, 1).astype(np.float32)), mask=judged == 0),
    }
    tenants = {
        "job": closed.jobs,
        "task": closed.tasks,
        **{name: closed[name] for name in ("online", "share", "cpu", "memory", "cpi", "mai", "last_cpi")},
        "cpi_norm": judgement.norm,
        "cpi_threshold": judgement.threshold,
        "predicted_cpi": predictions.cpi,
        "interference_score": predictions.interference,
    }
    columns |= {f"tenant_{name}": closed.lists(values) for name, values in tenants.items()}
    return pa.table(columns, schema=MACHINE_WINDOWS)
