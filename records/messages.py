"""The JSON messages that subscribers read: alerts and rejects."""

from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from typing import Any, Literal
from urllib.parse import quote

from pydantic import BaseModel, Field

from records.results import AlertChange, SubjectType
from records.schema import to_datetime, unix_us


class Alert(BaseModel):
    """An alert as it stands after a change."""

    id: str = Field(description="The same in every message about this alert, and in the `alerts` view.")
    cluster: str
    kind: str
    change: Literal["opened", "worsened", "resolved"]
    subject_type: SubjectType
    job: str | None
    owner: str | None
    opened_at: datetime
    resolved_at: datetime | None
    tasks: int = Field(description="How many tasks are affected.")
    summary: str
    evidence: dict[str, Any]
    replayed: bool = Field(description="True if it comes from a replayed trace rather than a live cluster.")
    machine: str | None = Field(default=None, description="The machine, if that is the subject.")
    labels: dict[str, str] = Field(
        default={},
        description="Those of its job when it opened, or those that an owner's jobs shared. They never change.",
    )


class AlertEvent(BaseModel):
    """A structured CloudEvents 1.0 message, sent when an alert opens, grows much worse or resolves."""

    specversion: Literal["1.0"] = "1.0"
    id: str = Field(description="A message that is delivered twice has the same id both times.")
    source: str = Field(description="`/foreshock/clusters/` and the cluster's name.")
    type: str = Field(description="`foreshock.alert.KIND.CHANGE`.")
    subject: str = Field(description="`job/ID`, `owner/NAME`, `machine/ID` or `cluster/NAME`.")
    time: datetime = Field(description="The event time of the change.")
    datacontenttype: Literal["application/json"] = "application/json"
    severity: Literal["warning", "critical"]
    data: Alert


class Reject(BaseModel):
    """A record that could not be used."""

    cluster: str | None = Field(description="Null if the record does not tell which cluster it is from.")
    source: str = Field(description="The file, or the topic and partition, that held it.")
    position: int = Field(description="Its line in the file, or its offset in the partition.")
    reason: str
    raw: str | None = Field(description="The start of the record as it was found.")


@dataclass(frozen=True)
class Outgoing:
    """A message that waits in the outbox."""

    topic: str
    key: str
    value: str
    content_type: str


def alert_event(change: AlertChange, cluster: str, replayed: bool) -> AlertEvent:
    """Both ids are derived from content, so a repeat after a crash is the same message."""
    alert = Alert(
        id=_digest(cluster, change.id),
        cluster=cluster,
        kind=change.kind,
        change=change.change,
        subject_type=change.subject_type,
        job=change.job,
        owner=change.owner,
        opened_at=to_datetime(change.opened_us),
        resolved_at=to_datetime(change.time_us) if change.change == "resolved" else None,
        tasks=change.tasks,
        summary=change.summary,
        evidence=change.evidence,
        replayed=replayed,
        machine=change.subject if change.subject_type == "machine" else None,
        labels=change.labels,
    )
    return enveloped(alert, f"{change.subject_type}/{change.subject}", to_datetime(change.time_us), change.severity)


def enveloped(alert: Alert, subject: str, time: datetime, severity: Literal["warning", "critical"]) -> AlertEvent:
    return AlertEvent(
        id=_digest(alert.id, alert.change, unix_us(time), alert.tasks, alert.summary),
        source=f"/foreshock/clusters/{quote(alert.cluster, safe='')}",
        type=f"foreshock.alert.{alert.kind}.{alert.change}",
        subject=subject,
        time=time,
        severity=severity,
        data=alert,
    )


def _digest(*parts: object) -> str:
    return blake2b("\0".join(map(str, parts)).encode(), digest_size=10).hexdigest()
