"""Runs the console's application on a socket."""

import logging
import socket
from contextlib import closing, nullcontext
from urllib.parse import urlsplit

import waitress

from foreshock.connections import database_url, open_store
from foreshock.console.address import token
from foreshock.console.app import create_app
from foreshock.console.reader import Reader
from foreshock.settings import Settings

log = logging.getLogger(__name__)

THREADS = 8
MAX_BODY_BYTES = 16_384


def serve(settings: Settings, listener: socket.socket, url: str) -> None:
    """Returns when interrupted. The user's own database is taken as it is, and may be down or empty for now."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request waits for a thread
    with (
        nullcontext() if settings.database_url else open_store(settings),
        database_url(settings) as address,
        closing(Reader(address)) as reader,
    ):
        app = create_app(reader, url, token(settings))
        reader.warn_unless_ready()
        log.info("The console is at %s", url)
        waitress.create_server(
            app,
            sockets=[listener],
            threads=THREADS,
            url_prefix=urlsplit(url).path,
            ident="foreshock",
            max_request_body_size=MAX_BODY_BYTES,
            asyncore_use_poll=True,
        ).run()
