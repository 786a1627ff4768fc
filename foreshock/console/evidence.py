"""Turns an alert's evidence into labelled text, whichever keys it has."""

from datetime import datetime
from typing import Any

from foreshock.console import formats
from foreshock.report.subject import Units

LABELS = {
    "risk": "Risk of failing",
    "failures": "Failures",
    "minutes_left": "Time left",
    "memory_share": "Memory, of the limit",
    "last_reason": "Last reason",
    "last_exit_code": "Last exit code",
    "job_failure_share": "Job's recent runs that failed",
    "program_failure_share": "Program's recent runs that failed",
    "owner_failure_share": "Owner's recent runs that failed",
    "wasted_task_hours": "Run time wasted",
    "wasted_cpu_hours": "CPU wasted",
    "wasted_memory_hours": "Memory wasted",
    "owners": "Owners affected",
    "expected_owners": "Owners on an average machine",
    "jobs": "Jobs affected",
    "last_record_at": "Last record",
    "online": "Kind of work",
    "slowdown": "Slowdown",
    "online_victims": "Online tasks slowed",
    "judged_tasks": "Tasks with a usual speed to compare",
    "blame": "Share of blame",
    "correlation": "Correlation",
    "cpi": "CPI",
    "cpi_norm": "Usual CPI",
    "cpu": "CPU",
    "usual_cpu": "Usual CPU",
    "cpu_request": "CPU request",
    "mai": "Memory accesses",
    "usual_mai": "Usual accesses",
}
"""In the order in which they are shown. Other keys follow, labelled by their names."""

SHOWN_ELSEWHERE = ("resolution", "sample_tasks", "sample_jobs", "platform")
_SECONDS = {"s": 1, "seconds": 1, "minutes": 60}


def is_table(value: Any) -> bool:
    return bool(value) and isinstance(value, list) and all(isinstance(item, dict) for item in value)


def is_figure(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def facts(evidence: dict[str, Any], units: Units) -> list[tuple[str, str]]:
    keys = [key for key in dict.fromkeys([*LABELS, *evidence]) if evidence.get(key) not in (None, [], {}, "")]
    shown = [key for key in keys if key not in SHOWN_ELSEWHERE and not is_table(evidence[key])]
    return [(label(key), text(key, evidence[key], units)) for key in shown]


def columns(items: list[dict[str, Any]]) -> list[str]:
    """Returns the keys of a table's items, those that name something first."""
    keys = dict.fromkeys(key for item in items for key in item)
    return [key for key in dict.fromkeys(["job", "task", "machine", *LABELS, *keys]) if key in keys]


def label(key: str) -> str:
    return LABELS.get(key) or formats.words(key.removesuffix("_s").removesuffix("_at"))


def text(key: str, value: Any, units: Units) -> str:
    """A key's name tells its unit."""
    match value:
        case None:
            return formats.UNKNOWN
        case bool():
            return (("Offline", "Online") if key == "online" else ("No", "Yes"))[value]
        case int() | float():
            return _number(key, value, units)
        case list():
            return ", ".join(text(key, item, units) for item in value)
        case dict():
            return ", ".join(f"{name}: {text(name, item, units)}" for name, item in value.items())
    try:
        return f"{formats.when(datetime.fromisoformat(value))} UTC" if key.endswith("_at") else value
    except ValueError:
        return value


def _number(key: str, value: float, units: Units) -> str:
    *_, before, last = ["", *key.split("_")]
    if key == "risk":
        return formats.risk(value)
    if last in ("share", "blame"):
        return formats.percent(value)
    if last == "code":
        return str(value)
    if last == "slowdown":
        return f"{formats.number(value)}\N{MULTIPLICATION SIGN}"
    if resource := next((word for word in (last, before) if word in ("cpu", "memory")), None):
        return formats.quantity(value, units.of(f"{resource}_hours" if last == "hours" else resource))
    if last == "hours":
        return formats.effort(value)
    if unit := next((word for word in (last, before) if word in _SECONDS), None):
        return formats.span(value * _SECONDS[unit])
    return formats.number(value)
