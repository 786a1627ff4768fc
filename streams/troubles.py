"""What is known of one job's trouble, and how it is read from the second pass's signals."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from models.file import Model
from records.codes import Tier, Verdict
from streams.journal import Journal
from streams.layout import CRASH_LOOP, FAILURE_RISK, MEMORY_EXHAUSTION, TROUBLES, Row
from streams.texts import Heap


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
    moments = journal.moments[signals["moment"]]
    risky = signals["involved"] & (signals["trouble"] == FAILURE_RISK)
    explained: Iterator = iter(())
    if model and risky.any():
        rows = journal.run_features[np.cumsum(journal.moments["described"])[signals["moment"][risky]] - 1]
        explained = zip(rows, model.runs.similar(rows).round().astype(int).tolist(), strict=True)
    for signal, moment, is_risky in zip(signals, moments, risky, strict=True):
        trouble, job = int(signal["trouble"]), journal.jobs[signal["job"]]
        facts = _common_facts(signal, moment, heap)
        if trouble == CRASH_LOOP:
            facts |= _loop_facts(signal["waste"])
        elif trouble == MEMORY_EXHAUSTION and signal["involved"]:
            facts |= _memory_facts(signal, moment)
        elif is_risky:
            facts |= _risk_facts(moment, *next(explained))
        yield Signal(
            kind=TROUBLES[trouble] if trouble < len(TROUBLES) else None,
            time_us=int(signal["time_us"]),
            urgent=bool(signal["urgent"]),
            family=int(journal.groups[job["family"]]["key"]),
            job=heap.text(int(job["name"])) or "",
            owner=heap.text(int(moment["owner_name"])),
            task=heap.text(int(journal.tasks[moment["task"]]["name"])) if signal["involved"] else None,
            tasks=int(signal["tasks"]),
            until_us=int(signal["waste"]["until_us"]) if trouble == CRASH_LOOP else 0,
            facts=facts,
        )


def _number(value: float) -> float | None:
    return float(f"{value:.4g}") if math.isfinite(value) else None


def _common_facts(signal: Row, moment: Row, heap: Heap) -> dict[str, Any]:
    known = signal["failures"] and math.isfinite(signal["exit_code"])
    return {
        "tier": Tier(moment["tier"] - 1).name.lower() if 0 < moment["tier"] <= len(Tier) else None,
        "failures": int(signal["failures"]),
        "last_reason": heap.text(int(signal["reason"])),
        "last_exit_code": int(signal["exit_code"]) if known else None,
    }


def _loop_facts(waste: Row) -> dict[str, Any]:
    return {
        "wasted_task_hours": _number(waste["seconds"] / 3600),
        "wasted_cpu_hours": _number(waste["cpu_seconds"] / 3600),
        "wasted_memory_hours": _number(waste["memory_seconds"] / 3600),
    }


def _memory_facts(signal: Row, moment: Row) -> dict[str, Any]:
    return {
        "minutes_left": _number(moment["minutes_left"]),
        "measured_us": int(signal["time_us"]),
        "memory_share": _number(moment["memory_share"]),
    }


def _risk_facts(moment: Row, row: Row, similar: list[list[int]]) -> dict[str, Any]:
    """A share is that of the latest 30 or so ends."""
    return {
        "risk": _number(moment["risk"]),
        **{f"{scope}_failure_share": _number(row[scope]["last_many"]) for scope in ("job", "program", "owner")},
        "memory_share": _number(row["usage"]["memory_peak"]),
        "similar_runs": [{verdict.name.lower(): group[verdict] for verdict in Verdict} for group in similar],
    }
