"""Runs the step over a trace, and keeps what it predicted and what then happened."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from foreshock.offline import Replay
from models.examples import Head
from models.factors import Readings, readings
from models.file import Model
from models.learning import Decision
from models.neighbours import grades
from models.risk import RiskModel
from records.codes import ENDS, EventType, Kind, Verdict
from records.errors import ForeshockError
from records.policy import Policy, Rule
from records.results import DERIVED, FORECASTS, AlertChange
from records.schema import MEASURES, column, to_datetime
from replay.simulator.tables import PLATFORM_NAMES
from replay.trace import Selection, Trace, read
from streams.state import State
from streams.step import step
from streams.texts import hashes

_EVENT = ("time_us", "type", "before_trace", "risk", "knn_risk")
_COLUMNS = {
    Kind.TASK: (*_EVENT, "seq", "knn_outcome", "cpu_request", "last_window"),
    Kind.JOB: _EVENT,
    Kind.USAGE: (
        *("seq", "run", "start_us", "time_us", "cut_short", "risk", "memory_ratio", "memory_class", "memory_bound"),
        *MEASURES,
        *(field.name for field in FORECASTS),
    ),
}
_SILENT = (Rule(mute=("failure_risk", "crash_loop", "memory_exhaustion")),)


@dataclass(frozen=True)
class Recording:
    """Rows are in the order of the stream. `job`, `task` and `program` are hashes, and a task's includes its job's."""

    task_events: pd.DataFrame
    job_events: pd.DataFrame
    windows: pd.DataFrame
    meetings: pd.DataFrame
    rescores: pd.DataFrame
    flags: pd.DataFrame
    alerts: list[AlertChange]
    decisions: list[Decision]
    policy: Policy
    from_us: int
    """What begins from this time on is scored."""
    until_us: int
    zero_us: int
    truth: Path | None
    simulated: bool
    readings: Readings
    """The examples that were drawn for the models of CPI and interference."""
    tenants: pd.DataFrame | None
    """Like the view, with ids as text. They are kept only where there is a truth to hold them against."""

    @cached_property
    def lifecycle(self) -> pd.DataFrame:
        """The starts and ends of tasks' runs."""
        return starts_and_ends(self.task_events)

    @cached_property
    def series(self) -> pd.DataFrame:
        """The windows, task by task, each task's in order."""
        return self.windows.sort_values(["task", "start_us"], ignore_index=True)


class _KnnAlone(RiskModel):
    """Gives as the risk the KNN's vote for failure, which the step otherwise only hands to the trees."""

    def predict(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        votes = np.zeros((len(rows), len(Verdict)), np.float32)
        if self.layers:
            points, which = grades(rows)
            votes = self.layers[-1].neighbours.votes(points)[which]
        return votes[:, Verdict.FAIL].copy(), votes.argmax(axis=1).astype(np.int8)


def starts_and_ends(events: pd.DataFrame) -> pd.DataFrame:
    return events[events["type"].isin([EventType.SCHEDULE, *ENDS])]


def record(
    path: Path, trace: Trace, model: Model, policy: Policy, learn: bool, after_us: int, until_us: int | None
) -> Recording:
    """Alloc sets are left out, but for their windows. Raises ForeshockError if there is nothing to score."""
    replay, knn_state = Replay(model, policy, learn), State()
    parts: dict[object, list[pa.Table]] = defaultdict(list)
    alerts: list[AlertChange] = []
    simulated, examples = False, []
    truth = path / "truth" if (path / "truth" / "leaks.parquet").is_file() else None
    with read(trace, Selection(until_us=until_us)) as ordered:
        if ordered.first_us is None or ordered.last_us is None:
            raise ForeshockError(f"{path} has no job, task or usage records{' before --until' if until_us else ''}.")
        if after_us > ordered.last_us:
            raise ForeshockError(f"--after is past the last record, at {to_datetime(ordered.last_us):%F %T} UTC.")
        for results in replay.run(ordered.batches(), ordered.first_us):
            records = results.records.append_column("knn_risk", _knn_risk(knn_state, results.records, replay))
            for kind, names in _COLUMNS.items():
                parts[kind].append(_kept(records.filter(pc.field("kind") == int(kind)), names))
            parts["meetings"].append(results.meetings.select(["event", "usage"]))
            parts["rescores"].append(results.rescores.select(["run", "time_us", "risk"]))
            parts["flags"].append(_kept(results.killers, ("time_us",)))
            examples.append(results.examples.filter(pc.field("head") == int(Head.TENANT)))
            if truth:
                parts["tenants"].append(_tenants(results.machine_windows))
            alerts += results.alerts
            simulated |= pc.is_in(column(records, "platform"), PLATFORM_NAMES).true_count > 0
    rows = {name: pa.concat_tables(parts.pop(name)).to_pandas() for name in list(parts)}
    alloc_sets = pd.concat(rows[kind]["job"][rows[kind]["alloc_set"]] for kind in _COLUMNS).unique()
    for name in (*_COLUMNS, "flags"):
        rows[name]["alloc_set"] = rows[name]["job"].isin(alloc_sets)
    tasks, jobs, flags = (rows[name][~rows[name]["alloc_set"]] for name in (Kind.TASK, Kind.JOB, "flags"))
    return Recording(
        *(tasks, jobs, rows[Kind.USAGE], rows["meetings"], rows["rescores"], flags),
        alerts=alerts,
        decisions=list(replay.decisions.values()),
        policy=policy,
        from_us=max(after_us, int(rows[Kind.USAGE]["start_us"].to_numpy().min(initial=ordered.first_us))),
        until_us=ordered.last_us,
        zero_us=trace.zero_us,
        truth=truth,
        simulated=simulated or truth is not None,
        readings=readings(pa.concat_tables(examples)),
        tenants=rows.get("tenants"),
    )


def _knn_risk(state: State, scored: pa.Table, replay: Replay) -> pa.ChunkedArray:
    """Runs the step a second time, with the KNN of the model that has just scored these records in its place."""
    model = replay.model or Model()
    knn = replace(model, runs=_KnnAlone(model.runs.layers), jobs=_KnnAlone(model.jobs.layers))
    policy = replay.policy.model_copy(update={"rules": _SILENT})
    return step(state, scored.drop_columns(DERIVED.names), replay.clock_us, knn, policy).records["risk"]


def _tenants(windows: pa.Table) -> pa.Table:
    rows = windows.select(["machine", "time_us"]).take(pc.list_parent_indices(windows["tenant_job"]))
    for name in ("job", "task", "cpu", "cpi", "mai", "last_cpi", "cpi_threshold", "interference_score"):
        rows = rows.append_column(name, pc.list_flatten(windows[f"tenant_{name}"]))
    return rows


def _kept(records: pa.Table, names: tuple[str, ...]) -> pa.Table:
    jobs = hashes(column(records, "job"))
    kept = {"job": jobs, "task": hashes(column(records, "task"), jobs), "program": hashes(column(records, "program"))}
    for name in (*names, "alloc_set"):
        values = column(records, name)
        kept[name] = values.fill_null(False) if values.type == pa.bool_() else values
    return pa.table(kept)
