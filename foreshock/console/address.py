"""Where the console listens, and how other processes on this machine find it. Quick to import."""

import errno
import ipaddress
import logging
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from foreshock.services.locks import is_locked, locked
from foreshock.settings import Settings
from records.errors import ForeshockError

log = logging.getLogger(__name__)

SPARE_PORTS = 50


def console_url(settings: Settings) -> str | None:
    """Returns the address for links, with no closing slash: an alert's page is at `/alerts/ID` below it.

    That is the setting, or else the address of a console that runs now with this home and database, or else None.
    It reads a few small files, so ask again for each link: a console may start later, or on another port.
    """
    return settings.console_url.rstrip("/") if settings.console_url else next(iter(running_urls(settings)), None)


def running_urls(settings: Settings) -> list[str]:
    """A note counts only while its console holds the lock on it, so one that was killed leaves nothing wrong."""
    urls = []
    for note in sorted(_notes(settings).glob("*")):
        with suppress(OSError):  # another user's, or in a home that we may only read
            urls.append(note.read_text() if is_locked(note) else "")
    return [url for url in urls if url]


def host_and_port(settings: Settings) -> tuple[str, int]:
    """Raises ForeshockError unless `console_address` is one that the console may listen at."""
    host, colon, port = settings.console_address.rpartition(":")
    host = host.strip("[]") or "127.0.0.1"
    if not colon or not port.isdecimal() or int(port) > 65_535:
        raise ForeshockError(f"The console's address should be HOST:PORT, not {settings.console_address!r}.")
    if not is_loopback(host) and not token(settings):
        raise ForeshockError(
            f"Others could reach the console at {settings.console_address}, so it needs a token. Set "
            "FORESHOCK_CONSOLE_TOKEN to a long secret, such as the output of `openssl rand -hex 24`."
        )
    return host, int(port)


def token(settings: Settings) -> str | None:
    return settings.console_token.get_secret_value() if settings.console_token else None


def is_loopback(host: str) -> bool:
    address = as_address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def as_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


@contextmanager
def listening(settings: Settings) -> Iterator[tuple[socket.socket, str]]:
    """Yields the bound socket and the address to give users, which `running_urls` finds until the block is left."""
    host, port = host_and_port(settings)
    with _bind(host, port, spares=0 if "console_address" in settings.model_fields_set else SPARE_PORTS) as listener:
        port, address = listener.getsockname()[1], as_address(host)
        name = socket.gethostname() if address and address.is_unspecified else f"[{host}]" if ":" in host else host
        url = (settings.console_url or f"http://{name}:{port}").rstrip("/")
        with ExitStack() as noted:
            try:
                _notes(settings).mkdir(parents=True, exist_ok=True)
                note = _notes(settings) / f"{port:05}"
                note.write_text(url)
                noted.enter_context(locked(note))
            except OSError as error:
                log.debug("The console's address is not noted: %s", error)  # as in a read-only container
            yield listener, url


def _bind(host: str, port: int, spares: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if spares and error.errno == errno.EADDRINUSE:
            return _bind(host, port + 1, spares - 1)
        raise ForeshockError(
            f"The console cannot listen at {host}:{port}: {error.strerror}. "
            "Choose another HOST:PORT with FORESHOCK_CONSOLE_ADDRESS."
        ) from None


def _notes(settings: Settings) -> Path:
    """One folder for each database, whoever logs in to it."""
    place = "local"
    if settings.database_url:
        from storage.database import Database

        place = Database(settings.database_url.get_secret_value()).identity
    return settings.home / "console" / sha256(place.encode()).hexdigest()[:16]
