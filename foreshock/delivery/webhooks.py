"""An alert's message as a webhook takes it: the CloudEvent itself, or Slack's shape."""

import html
import re
from typing import Any
from urllib.parse import quote

from foreshock.delivery.receivers import SLACK, Receiver
from records.messages import AlertEvent

LONGEST_TEXT = 3000


def body(receiver: Receiver, event: AlertEvent, console: str | None) -> dict[str, Any]:
    if receiver.kind != SLACK:
        return event.model_dump(mode="json") | ({"consoleurl": link(event, console)} if console else {})
    alert = event.data
    state = "Resolved" if alert.change == "resolved" else event.severity.capitalize()
    worse = " has grown worse" if alert.change == "worsened" else ""
    lines = [f"{state}: {alert.kind} in {alert.cluster}{worse}", alert.evidence.get("resolution", alert.summary)]
    text = "\n".join([*map(_inert, lines), *([link(event, console)] if console else [])])
    return {"text": text, "mrkdwn": False, "unfurl_links": False}


def link(event: AlertEvent, console: str) -> str:
    return f"{console}/alerts/{quote(event.data.id, safe='')}"


def _inert(text: str) -> str:
    """Slack mentions and links in angle brackets. Others that take its shape do so with a bare @ and with Markdown."""
    escaped = html.escape(" ".join(text.split())[:LONGEST_TEXT], quote=False)
    return re.sub(r"(?<![A-Za-z0-9])@|\](?=\()", "\\g<0>\N{ZERO WIDTH SPACE}", escaped)
