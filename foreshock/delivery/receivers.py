"""The receivers that the settings name. A URL is a secret, so messages call each by its kind and number."""

from dataclasses import dataclass, field
from hashlib import sha256
from urllib.parse import urlsplit

from foreshock.settings import Settings
from records.errors import ForeshockError

ALERTMANAGER, WEBHOOK, SLACK = KINDS = ("alertmanager", "webhook", "slack")
HOW_TO_SET = "set FORESHOCK_ALERTMANAGER, FORESHOCK_WEBHOOK or FORESHOCK_SLACK to a URL"

_API = "/api/v2/alerts"


@dataclass(frozen=True)
class Receiver:
    kind: str
    name: str
    url: str = field(repr=False)

    @property
    def key(self) -> str:
        """Names its lease and its notebook. It stays the same when other receivers come and go."""
        return f"delivery to {self.kind} {sha256(self.url.encode()).hexdigest()[:24]}"


def receivers(settings: Settings) -> list[Receiver]:
    """Raises ForeshockError if one of the URLs cannot be used."""
    found: dict[str, Receiver] = {}
    for kind in KINDS:
        for number, url in enumerate(getattr(settings, kind), 1):
            name = f"{kind} {number}"
            receiver = Receiver(kind, name, _endpoint(kind, name, url.get_secret_value()))
            found.setdefault(receiver.key, receiver)
    return [*found.values()]


def _endpoint(kind: str, name: str, url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its message repeats part of the URL
        usable = False
    if not usable:
        raise ForeshockError(f"The URL of {name} should be http://HOST[:PORT][/PATH], or the same with https.")
    if kind == ALERTMANAGER:
        return parts._replace(path=parts.path.rstrip("/").removesuffix(_API) + _API).geturl()
    return url
