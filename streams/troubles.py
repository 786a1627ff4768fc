"""What is known of one job's trouble, and how it is read from the second pass's signals."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from models.file import Model
from records.codes import Tier, Verdict
from streams.journal import Journal
from streams.layout import CRASH_LOOP, FAILURE_RISK, MEMORY_EXHAUSTION, TROUBLES
from streams.ledger import rounded
from streams.texts import Heap

Columns = dict[str, list]

_TIERS = {tier + 1: tier.name.lower() for tier in Tier}
_VERDICTS = [verdict.name.lower() for verdict in Verdict]


@dataclass(frozen=True)
class Signal:
    """`kind` is None when the job is over. `task` is set if the signal comes from a task that is in the trouble."""

    kind: str | None
    time_us: int
    urgent: bool
    family: int
    job: str
    owner: str | None
    task: str | None
    tasks: int
    until_us: int
    facts: dict[str, Any]


@dataclass
class Trouble:
    """One kind of trouble in one job, whether or not an alert is open for it."""

    kind: str
    family: int
    job: str
    since_us: int
    owner: str | None = None
    tasks: int = 0
    most_tasks: int = 0
    named: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    until_us: int = 0
    """When it is forgotten, unless there is news of it."""
    due_us: int = 0
    """When it is next reviewed."""


def read_signals(signals: np.ndarray, journal: Journal, heap: Heap, model: Model | None) -> Iterator[Signal]:
    """Reads whole columns, because a single field of a structured row costs as much as dozens of their elements."""
    moments, jobs = journal.moments.take(signals["moment"]), signals["job"]
    trouble, involved, waste = signals["trouble"], signals["involved"], signals["waste"]
    facts = _common_facts(signals, moments, heap)
    if len(chosen := np.flatnonzero(trouble == CRASH_LOOP)):
        _add(facts, chosen, _loop_facts(waste[chosen]))
    if len(chosen := np.flatnonzero(involved & (trouble == MEMORY_EXHAUSTION))):
        _add(facts, chosen, _memory_facts(signals[chosen], moments[chosen]))
    if model and len(chosen := np.flatnonzero(involved & (trouble == FAILURE_RISK))):
        rows = journal.run_features.take(np.cumsum(journal.moments["described"])[signals["moment"][chosen]] - 1)
        _add(facts, chosen, _risk_facts(moments[chosen], rows, model))
    fields = {
        "kind": [TROUBLES[number] if number < len(TROUBLES) else None for number in trouble.tolist()],
        **{name: signals[name].tolist() for name in ("time_us", "urgent", "tasks")},
        "family": journal.groups["key"][journal.jobs["family"][jobs]].tolist(),
        "job": _texts(heap, journal.jobs["name"][jobs]),
        "owner": _texts(heap, moments["owner_name"]),
        "task": _texts(heap, journal.tasks["name"][moments["task"]] * involved),
        "until_us": (waste["until_us"] * (trouble == CRASH_LOOP)).tolist(),
        "facts": facts,
    }
    return (Signal(**row) for row in _rows(fields))


def _rows(columns: Columns) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _add(facts: list[dict[str, Any]], places: np.ndarray, more: Columns) -> None:
    for place, row in zip(places.tolist(), _rows(more), strict=True):
        facts[place] |= row


def _texts(heap: Heap, references: np.ndarray) -> list[str | None]:
    return [*map(heap.text, references.tolist())]


def _numbers(values: np.ndarray) -> list[float | None]:
    return [rounded(value) if math.isfinite(value) else None for value in values.tolist()]


def _common_facts(signals: np.ndarray, moments: np.ndarray, heap: Heap) -> list[dict[str, Any]]:
    exit_codes = np.where(signals["failures"] > 0, signals["exit_code"], np.nan)
    columns = {
        "tier": [*map(_TIERS.get, moments["tier"].tolist())],
        "failures": signals["failures"].tolist(),
        "last_reason": _texts(heap, signals["reason"]),
        "last_exit_code": [int(code) if math.isfinite(code) else None for code in exit_codes.tolist()],
    }
    return _rows(columns)


def _loop_facts(waste: np.ndarray) -> Columns:
    return {
        "wasted_task_hours": _numbers(waste["seconds"] / 3600),
        "wasted_cpu_hours": _numbers(waste["cpu_seconds"] / 3600),
        "wasted_memory_hours": _numbers(waste["memory_seconds"] / 3600),
    }


def _memory_facts(signals: np.ndarray, moments: np.ndarray) -> Columns:
    return {
        "minutes_left": _numbers(moments["minutes_left"]),
        "measured_us": signals["time_us"].tolist(),
        "memory_share": _numbers(moments["memory_share"]),
    }


def _risk_facts(moments: np.ndarray, rows: np.ndarray, model: Model) -> Columns:
    """A share is that of the latest 30 or so ends."""
    similar = model.runs.similar(rows).round().astype(int).tolist()
    return {
        "risk": _numbers(moments["risk"]),
        **{f"{scope}_failure_share": _numbers(rows[scope]["last_many"]) for scope in ("job", "program", "owner")},
        "memory_share": _numbers(rows["usage"]["memory_peak"]),
        "similar_runs": [[dict(zip(_VERDICTS, group, strict=True)) for group in groups] for groups in similar],
    }
