"""`foreshock schema`."""

import json
from typing import Annotated, Literal

import typer


def schema(
    document: Annotated[
        Literal["record", "alert", "reject", "asyncapi"], typer.Argument(help="Which one to print.")
    ] = "record",
) -> None:
    """Print the JSON Schema of records, alerts or rejects, or the AsyncAPI document of all public topics."""
    from foreshock import settings
    from records.asyncapi import documents
    from records.broker import Topics

    typer.echo(json.dumps(documents(Topics(settings.load().prefix))[document], indent=2))
