"""The sample alert of `foreshock notify --test`, which needs neither Kafka nor PostgreSQL."""

from datetime import UTC, datetime, timedelta
from secrets import token_hex

from foreshock.delivery import alertmanager, webhooks
from foreshock.delivery.posting import post
from foreshock.delivery.receivers import ALERTMANAGER, Receiver
from foreshock.delivery.triage import Page
from records.messages import Alert, enveloped

FIRES_FOR = timedelta(minutes=2)
"""Long enough to outlast Alertmanager's wait for others of its group."""


def send_sample(receiver: Receiver) -> str | None:
    """Tries once, and returns what went wrong."""
    now = datetime.now(UTC)
    alert = Alert(
        id=token_hex(10),
        cluster="foreshock-test",
        kind="crash_loop",
        change="opened",
        subject_type="job",
        job="sample",
        owner="sample",
        opened_at=now,
        resolved_at=None,
        tasks=1,
        summary="This is a test of Foreshock's delivery. Nothing is wrong.",
        evidence={"failures": 3, "last_reason": "Error", "last_exit_code": 1},
        replayed=False,
        labels={"test": "true"},
    )
    event = enveloped(alert, "job/sample", now, "warning")
    if receiver.kind != ALERTMANAGER:
        return post(receiver, webhooks.body(receiver, event, None)).problem
    page = Page(event=event, since=now, at=now)
    return post(receiver, [alertmanager.posted(page, event.severity, now + FIRES_FOR, None)]).problem
