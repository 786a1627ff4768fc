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
    from foreshock.connections import open_to_read
    from storage.query import ask

    text = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape") if query == "-" else query
    with open_to_read(settings.load()) as database, ask(database.connect(), text) as answer:
        tabulation.WRITERS[output](answer, sys.stdout)
