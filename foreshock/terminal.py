"""Writing to the terminal. Results go to standard output, and all else to standard error."""

import logging
import os
import re

from rich.console import Console

errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

OURS = ("foreshock", "models", "records", "replay", "storage", "streams")
CHATTY = ("aiokafka", "asyncio", "faust", "librdkafka", "mode", "streams.worker.faust_fixes")
"""While a service is down these log several lines a second. Our own messages say the same once."""

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Keeps text from a cluster from acting as terminal commands."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        errors.print(printable(self.format(record)), style="yellow" if record.levelno >= logging.WARNING else None)


def start_logging(timestamps: bool = False) -> None:
    """`FORESHOCK_LOG` sets the level: warning, info (the default), or debug, which adds the libraries' own logs."""
    level = logging.getLevelNamesMapping().get(os.environ.get("FORESHOCK_LOG", "").upper(), logging.INFO)
    layout = "%(asctime)s %(levelname)s [%(process)d] %(message)s" if timestamps else "%(message)s"
    logging.basicConfig(format=layout, handlers=[_Handler()], force=True)
    for name in OURS:
        logging.getLogger(name).setLevel(level)
    for name in CHATTY:
        # Never their own DEBUG, which can show a login's bytes.
        logging.getLogger(name).setLevel(logging.INFO if level == logging.DEBUG else logging.CRITICAL + 1)
