"""The alerts that are open, and the changes to them that are still to be sent. Every detector keeps one."""

from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any, Literal

from records.results import AlertChange, SubjectType

MUCH_WORSE = 10
"""An alert is sent again when its tasks, or a loop's failures, have grown by this factor."""

Key = tuple[str, SubjectType, str]
"""The kind of alert, the type of its subject, and what tells the subject apart."""


@dataclass(frozen=True)
class Report:
    severity: Literal["warning", "critical"]
    tasks: int
    summary: str
    evidence: dict[str, Any]


@dataclass
class Ledger:
    open: dict[Key, AlertChange] = field(default_factory=dict)
    """The last change of each open alert."""
    _changes: list[AlertChange] = field(default_factory=list)

    def saved(self) -> list[Any]:
        """Returns the open alerts in a form that JSON can hold."""
        return [(key, vars(change)) for key, change in self.open.items()]

    @classmethod
    def restored(cls, saved: list[Any]) -> "Ledger":
        return cls({tuple(key): AlertChange(**fields) for key, fields in saved})

    def take_changes(self) -> list[AlertChange]:
        changes, self._changes = self._changes, []
        return changes

    def send(self, key: Key, report: Report, now_us: int, owner: str | None = None) -> None:
        """Opens the alert, or sends it again if it has grown much worse."""
        (kind, of, subject), last = key, self.open.get(key)
        if last and not _much_worse(last, report):
            return
        subject = owner if of == "owner" and owner else subject
        opened_us = last.opened_us if last else now_us
        self.open[key] = AlertChange(
            id=blake2b(f"{kind} {of} {subject} {opened_us}".encode(), digest_size=12).hexdigest(),
            kind=kind,
            change="worsened" if last else "opened",
            time_us=now_us,
            opened_us=opened_us,
            subject_type=of,
            subject=subject,
            job=subject if of == "job" else None,
            owner=owner,
            severity="critical" if last and last.severity == "critical" else report.severity,
            tasks=report.tasks,
            summary=report.summary,
            evidence=report.evidence,
        )
        self._changes.append(self.open[key])

    def resolve(self, key: Key, now_us: int, resolution: str) -> None:
        """Does nothing unless the alert is open. It keeps its summary, and its evidence gains the `resolution`."""
        if last := self.open.pop(key, None):
            evidence = last.evidence | {"resolution": resolution}
            self._changes.append(replace(last, change="resolved", time_us=now_us, evidence=evidence))


def rounded(value: float) -> float:
    """Evidence has four digits."""
    return float(f"{value:.4g}")


def _much_worse(last: AlertChange, report: Report) -> bool:
    more_failures = last.kind == "crash_loop" and report.evidence["failures"] >= MUCH_WORSE * last.evidence["failures"]
    more_severe = (last.severity, report.severity) == ("warning", "critical")
    return more_failures or more_severe or report.tasks >= MUCH_WORSE * max(last.tasks, 1)
