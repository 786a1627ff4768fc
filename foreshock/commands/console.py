"""`foreshock console`."""

from contextlib import suppress
from typing import Annotated

import typer


def console(
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where to listen. Any but loopback needs a token.")
    ] = None,
) -> None:
    """Serve the web console until interrupted. It only reads, and starts the local database if it must."""
    from foreshock import settings
    from foreshock.console.address import listening

    configured = settings.load(console_address=address)
    with suppress(KeyboardInterrupt), listening(configured) as (listener, url):
        from foreshock.console.server import serve

        serve(configured, listener, url)
