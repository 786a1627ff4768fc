"""`foreshock run`."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from foreshock.commands import options
from foreshock.commands.replay import load_settings, request


@options.grouped
def run(
    given: options.Replaying,
    trace: Annotated[
        Path | None,
        typer.Argument(metavar="[TRACE]", help="A trace's folder or file. By default, a simulated cluster."),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, max=128, help="Workers to start. By default one, unless some are running.")
    ] = None,
) -> None:
    """Replay a trace through Kafka into predictions, alerts and PostgreSQL. Starts and stops what it needs."""
    started_s = time.monotonic()
    from foreshock.crew import Crew
    from foreshock.importing import importing
    from foreshock.services.sharing import server_pid

    configured = load_settings(given)
    if trace is None:
        from foreshock import demo

        trace = demo.trace(configured.home)
        if not given.model and not given.no_predict:
            given = replace(given, model=demo.model(configured.home))
    with Crew(configured, log_level="warning") as crew:
        # Workers take longest to get ready. While the local database is not running, there can be none elsewhere.
        if not configured.database_url and not server_pid(configured.home / "postgres"):
            crew.start("worker", workers or 1, preload=not given.no_predict)
        with importing():
            from foreshock import replaying
            from foreshock.deployment import deploy
            from foreshock.summary import describe
            from storage import partitioning
            from storage.database import WORKER, Database
            from storage.summary import summarise

        def start_workers(database: Database) -> None:
            if workers and not crew.has(WORKER):
                crew.start(WORKER, workers)
            crew.keep_a_worker(database)

        wanted = request(trace, given)
        # The crew is left first, so that its workers can save their state.
        with deploy(configured, meanwhile=start_workers) as deployment, crew:
            database = deployment.database
            if stored := replaying.replay(deployment, wanted, wait=True, check=lambda: crew.keep_a_worker(database)):
                partitioning.analyze(database, stored.id)
                typer.echo(describe(stored.name, summarise(database, stored), time.monotonic() - started_s))
