"""The `foreshock` command."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from foreshock.commands import (
    alerts,
    console,
    db,
    evaluate,
    export,
    fetch,
    intake,
    models,
    notify,
    replay,
    report,
    run,
    schema,
    simulate,
    sql,
    train,
    up,
    watch,
    whatif,
    worker,
)
from records.errors import ForeshockError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

COMMANDS = [
    run.run,
    up.up,
    console.console,
    replay.replay,
    worker.worker,
    intake.intake,
    schema.schema,
    alerts.alerts,
    notify.notify,
    sql.sql,
    simulate.simulate,
    train.train,
    evaluate.evaluate,
    report.report,
    whatif.whatif,
    export.export,
    fetch.fetch,
]
for command in COMMANDS:
    # A query may begin with a comment, which looks like an option.
    app.command(context_settings={"ignore_unknown_options": command is sql.sql})(command)  # type: ignore[type-var]
app.add_typer(watch.watch, name="watch")
app.add_typer(models.models, name="models")
app.add_typer(db.db, name="db")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"foreshock {version('foreshock')}")
        raise typer.Exit


@app.callback()
def foreshock(
    home: Annotated[Path | None, typer.Option(help="The folder for the local services' data.")] = None,
    kafka: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Your own Kafka.")] = None,
    database_url: Annotated[str | None, typer.Option(metavar="URL", help="Your own PostgreSQL.")] = None,
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings, in place of ./foreshock.toml.")] = None,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Early warning for compute clusters. Try `foreshock run`."""
    from foreshock.services.openmp import load_openmp
    from foreshock.terminal import start_logging

    start_logging()
    load_openmp()
    # Through the environment, these also reach the processes that a command starts.
    flags = {"HOME": home, "KAFKA": kafka, "DATABASE_URL": database_url, "CONFIG": config}
    os.environ.update({f"FORESHOCK_{name}": str(value) for name, value in flags.items() if value})


def main() -> None:
    interrupts = []

    def interrupt(number: int, _: object) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    try:
        app(prog_name="foreshock")
    except Exception as error:
        if interrupts:  # C libraries turn an interrupt into errors of their own
            sys.exit(130)
        if not isinstance(error, ForeshockError):
            raise
        from foreshock.terminal import errors, printable

        errors.print(printable(f"Error: {error}"), style="red")
        sys.exit(1)
