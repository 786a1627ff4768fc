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
    from foreshock import demo, replaying
    from foreshock.crew import Crew
    from foreshock.deployment import deploy
    from foreshock.summary import describe
    from storage import partitioning
    from storage.database import WORKER
    from storage.summary import summarise

    configured = load_settings(given)
    if trace is None:
        trace = demo.trace(configured.home)
        if not given.model and not given.no_predict:
            given = replace(given, model=demo.model(configured.home))
    wanted = request(trace, given)
    crew = Crew(configured, log_level="warning")
    # The crew is left first, so that its workers can save their state, and also if Kafka never comes up.
    with (
        crew,
        deploy(
            configured, meanwhile=lambda db: crew.start(WORKER, workers) if workers else crew.keep_a_worker(db)
        ) as deployment,
        crew,
    ):
        database = deployment.database
        if stored := replaying.replay(deployment, wanted, wait=True, check=lambda: crew.keep_a_worker(database)):
            partitioning.analyze(database, stored.id)
            typer.echo(describe(stored.name, summarise(database, stored), time.monotonic() - started_s))
