"""One HTTP request to a receiver, and what its answer means. Nothing here repeats a URL or an answer's body."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass
from http.client import responses
from typing import Any

import requests
from urllib3.exceptions import HTTPError, InvalidHeader
from urllib3.util import Retry

from foreshock.delivery.receivers import WEBHOOK, Receiver

TIMEOUT_S = 10
LONGEST_RETRY_AFTER_S = 3600

REFUSALS = (400, 413, 422)
"""These are about one message, which would be refused for ever. Any other status is about the receiver."""

_FAULTS = {
    requests.Timeout: f"no answer in {TIMEOUT_S} s",
    requests.exceptions.SSLError: "TLS failed; for a private authority, set REQUESTS_CA_BUNDLE",
    requests.exceptions.ProxyError: "the proxy cannot be used",
    requests.ConnectionError: "cannot connect",
}

logging.getLogger("urllib3.connection").disabled = True  # it warns of odd answers, with the URL


@dataclass(frozen=True)
class Answer:
    problem: str | None = None
    refused: bool = False
    retry_after_s: float = 0


def post(receiver: Receiver, body: Any) -> Answer:
    """Never raises for what the network or the receiver does. A redirect would turn it into a GET, so is a problem."""
    content_type = "application/cloudevents+json" if receiver.kind == WEBHOOK else "application/json"
    try:
        response = requests.post(
            receiver.url,
            json.dumps(body).encode(),
            headers={"Content-Type": content_type, "User-Agent": "foreshock"},
            timeout=TIMEOUT_S,
            allow_redirects=False,
            stream=True,
        )
    except (OSError, ValueError, HTTPError) as error:
        return Answer(next((text for kind, text in _FAULTS.items() if isinstance(error, kind)), type(error).__name__))
    response.close()
    status, wait_s = response.status_code, 0.0
    if 200 <= status < 300:
        return Answer()
    with suppress(InvalidHeader, ValueError, OverflowError):
        wait_s = min(Retry().parse_retry_after(response.headers.get("Retry-After", "0")), LONGEST_RETRY_AFTER_S)
    return Answer(f"HTTP {status} {responses.get(status, '')}".strip(), status in REFUSALS, wait_s)
