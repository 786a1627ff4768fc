"""Loopback ports that stay the same from one start to the next."""

import random
import socket
from pathlib import Path

from records.errors import ForeshockError

HOST = "127.0.0.1"
# Below the ports that systems hand to outgoing connections, which could take ours while its server restarts.
PORTS = range(20_000, 30_000)


def claim_port(file: Path) -> int:
    """Returns the port noted in `file` if that is free, or else another free one, which it notes there."""
    noted = file.read_text().strip() if file.exists() else ""
    candidates = [int(noted)] if noted.isdecimal() else []
    for port in candidates + random.SystemRandom().sample(PORTS, 100):
        if _is_free(port):
            file.write_text(str(port))
            return port
    raise ForeshockError(f"Found no free port on {HOST} between {PORTS[0]} and {PORTS[-1]}.")


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError):
        return False
    return True


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((HOST, port)) == 0
