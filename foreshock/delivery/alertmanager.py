"""Alerts as Alertmanager's v2 API takes them. It tells alerts apart by their labels alone."""

import json
import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from foreshock.delivery.triage import Page
from foreshock.delivery.webhooks import link
from records.messages import AlertEvent

FIRES_FOR = timedelta(hours=1)
"""Unless it is sent again. That is long, so that an outage of ours is not announced as a recovery."""

_MEANINGFUL = ("job", "instance")
"""To Prometheus these name what was scraped, and routes and inhibitions go by them."""


def body(firing: Iterable[Page], changed: Iterable[Page], console: str | None, now: datetime) -> list[dict[str, Any]]:
    """Fires the first, and ends whatever else the `changed` ones have fired as: a new severity is a new alert."""
    ended = (
        posted(page, severity, page.at, console)
        for page in changed
        for severity in filter(None, (page.earlier_severity, page.event.severity))
    )
    fired = (posted(page, page.event.severity, now + FIRES_FOR, console) for page in firing)
    return [*{frozenset(alert["labels"].items()): alert for alert in (*ended, *fired)}.values()]


def posted(page: Page, severity: str, until: datetime, console: str | None) -> dict[str, Any]:
    event, alert = page.event, page.event.data
    facts = {"summary": alert.summary, "tasks": alert.tasks, "alert_id": alert.id, "opened_at": alert.opened_at}
    return {
        "labels": labels(event) | {"severity": severity},
        "annotations": {name: _text(value) for name, value in (alert.evidence | facts).items()},
        "startsAt": page.since.isoformat(),
        "endsAt": until.isoformat(),
        **({"generatorURL": link(event, console)} if console else {}),
    }


def labels(event: AlertEvent) -> dict[str, str]:
    """A job's label whose name is taken, or cannot be made valid in place, gains the prefix `label_`."""
    alert = event.data
    found = {
        "alertname": alert.kind,
        "source": "foreshock",
        "severity": event.severity,
        "cluster": alert.cluster,
        "subject": event.subject,
        "owner": alert.owner,
        "foreshock_job": alert.job,
        "machine": alert.machine,
        **dict.fromkeys(_MEANINGFUL),
    }
    names = {name: re.sub(r"[^A-Za-z0-9_]", "_", name) for name in alert.labels}
    for name, valid in sorted(names.items(), key=lambda pair: (pair[0] != pair[1], pair[0])):
        while valid in found or not re.match(r"[A-Za-z]|_[^_]", valid):
            valid = f"label_{valid}"
        found[valid] = alert.labels[name]
    return {name: value for name, value in found.items() if value}


def _text(value: Any) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return ", ".join(value)
    return value if isinstance(value, str) else json.dumps(value)
