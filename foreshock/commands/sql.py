"""`foreshock sql`."""

import sys
from typing import Annotated, Literal

import typer


def sql(
    query: Annotated[
        str, typer.Argument(metavar="QUERY", help="One SQL statement, or - to read it from standard input.")
    ],
    output: Annotated[
        Literal["table", "csv", "json"], typer.Option("--format", help="How to print the rows.")
    ] = "table",
) -> None:
    """Run a read-only query. Starts the local database if it must."""
    from foreshock import settings, tabulation
    from foreshock.connections import open_database, open_store
    from storage.query import ask

    configured = settings.load()
    # The user's own database may be open to us for reading only, so it is taken as it is.
    opened = open_database(configured) if configured.database_url else open_store(configured)
    with opened as database, ask(database.connect(), sys.stdin.read() if query == "-" else query) as answer:
        tabulation.WRITERS[output](answer, sys.stdout)
