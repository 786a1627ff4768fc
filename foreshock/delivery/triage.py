"""Decides which alert messages one receiver gets, and keeps them until it has. It does no I/O and reads no clock."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from pydantic import BaseModel

from records.messages import AlertEvent, enveloped

LONG_BEFORE = timedelta(minutes=30)
"""A live cluster's alert is history if its event time is this long before its message was published."""

REMEMBERED_ALERTS = 10_000
"""So many resolved alerts are known again if their messages come twice. A worker repeats no more than that."""


class Page(BaseModel):
    """A message for the receiver. The times are the wall's."""

    event: AlertEvent
    since: datetime
    """When its alert was first paged."""
    at: datetime
    earlier_severity: str | None = None


class Open(BaseModel):
    cluster_id: int
    event: AlertEvent
    """Its latest message."""
    heard: list[str]
    page: Page | None = None
    """The latest that was queued. With none, it is held back as history."""


class Triage:
    """Continues from the `notes` that the changes of an earlier one have made."""

    def __init__(self, notes: Mapping[str, Any], replayed: bool) -> None:
        def part(name: str) -> dict[str, Any]:
            return {key: notes[key] for key in sorted(notes) if key.startswith(f"{name}/")}

        self.open = {key.removeprefix("open/"): Open.model_validate_json(text) for key, text in part("open").items()}
        self._queue = {key: Page.model_validate_json(text) for key, text in part("queue").items()}
        self._over = dict(sorted(part("over").items(), key=lambda entry: entry[1]))
        self._count: int = notes.get("count", 0)
        self._replayed = replayed
        self._changes: dict[str, Any] = {}

    @property
    def waiting(self) -> int:
        return len(self._queue)

    def firing(self) -> list[Page]:
        return [alert.page for alert in self.open.values() if alert.page]

    def next_pages(self, count: int) -> list[Page]:
        return [*islice(self._queue.values(), count)]

    def delivered(self, count: int) -> None:
        for key in [*islice(self._queue, count)]:
            del self._queue[key]
            self._changes[key] = None

    def take_changes(self) -> dict[str, Any]:
        """Returns what to write in the notes. None deletes a key."""
        changes, self._changes = self._changes, {}
        return changes

    def hear(self, event: AlertEvent, cluster_id: int, published: datetime) -> None:
        """Takes each alert's messages in order. Any run of them may come again."""
        alert = event.data
        if alert.id in self.open and self.open[alert.id].cluster_id != cluster_id:
            self.drop(alert.id, published)
        known = self.open.get(alert.id)
        if known is None:
            unwanted = alert.change == "resolved" or (alert.replayed and not self._replayed)
            if unwanted or f"over/{cluster_id}/{alert.id}" in self._over:
                return
            known = Open(cluster_id=cluster_id, event=event, heard=[])
        elif alert.change != "resolved" and _is_repeat(event, known):
            return
        known.event = event
        known.heard.append(event.id)
        # A silent source's cluster never catches up, and that is just what must be told.
        news = self._replayed or published - event.time < LONG_BEFORE or alert.kind == "source_silent"
        self._update(known, published, page=bool(known.page) or (news and alert.change != "resolved"))

    def release(self, alert_id: str, now: datetime) -> None:
        """Pages an alert that was held back, as it stands."""
        self._update(self.open[alert_id], now, page=True)

    def drop(self, alert_id: str, now: datetime) -> None:
        """Resolves an alert whose cluster is gone."""
        known = self.open[alert_id]
        last, time = known.event, max(now, known.event.time)
        evidence = last.data.evidence | {"resolution": f"Cluster {last.data.cluster} was dropped."}
        alert = last.data.model_copy(update={"change": "resolved", "resolved_at": time, "evidence": evidence})
        known.event = enveloped(alert, last.subject, time, last.severity)
        self._update(known, now, page=bool(known.page))

    def _update(self, known: Open, now: datetime, page: bool) -> None:
        alert, last = known.event.data, known.page
        self._changes["count"] = self._count = self._count + 1
        if page:
            since, severity = (last.since, last.event.severity) if last else (now, None)
            known.page = Page(event=known.event, since=since, at=max(now, since), earlier_severity=severity)
            self._queue[key := f"queue/{self._count:015}"] = known.page
            self._changes[key] = known.page.model_dump_json()
        if alert.change != "resolved":
            self.open[alert.id], self._changes[f"open/{alert.id}"] = known, known.model_dump_json()
            return
        del self.open[alert.id]
        self._changes[f"open/{alert.id}"] = None
        self._over[key := f"over/{known.cluster_id}/{alert.id}"] = self._count
        self._changes[key] = self._count
        if len(self._over) > REMEMBERED_ALERTS:
            del self._over[oldest := next(iter(self._over))]
            self._changes[oldest] = None


def _is_repeat(event: AlertEvent, known: Open) -> bool:
    return event.id in known.heard or event.data.change == "opened" or event.time < known.event.time
