"""The small HTTP server with which a long-running process answers Prometheus and health checks."""

import logging
import threading
from collections.abc import Callable, Iterable
from typing import Any
from wsgiref.simple_server import make_server

from prometheus_client import make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer, _SilentHandler

from records.errors import ForeshockError

log = logging.getLogger(__name__)

Check = Callable[[], str | None]
"""Says what is wrong, or returns None."""


def serve_probes(address: str, healthz: Check, readyz: Check) -> None:
    """Serves `/metrics`, `/healthz` and `/readyz` at HOST:PORT until the process ends. Port 0 is any free one."""
    metrics = make_wsgi_app()
    checks = {"/healthz": healthz, "/readyz": readyz}

    def answer(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path == "/metrics":
            return metrics(environ, start_response)
        if path not in checks:
            status, text = "404 Not Found", "try /metrics, /healthz or /readyz"
        elif problem := checks[path]():
            status, text = "503 Service Unavailable", problem
        else:
            status, text = "200 OK", "ok"
        start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]

    host, _, port = address.rpartition(":")
    try:
        server = make_server(host or "127.0.0.1", int(port), answer, ThreadingWSGIServer, _SilentHandler)
    except (OSError, ValueError, OverflowError) as error:
        raise ForeshockError(f"Cannot serve metrics at {address!r}, which should be HOST:PORT: {error}") from None
    threading.Thread(target=server.serve_forever, name="probes", daemon=True).start()
    log.info("Metrics and health: http://%s:%d/metrics, /healthz, /readyz", *server.server_address[:2])
