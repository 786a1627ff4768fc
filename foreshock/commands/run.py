"""`foreshock run`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from foreshock.commands import options
from foreshock.commands.replay import request


def run(
    trace: Annotated[
        Path | None,
        typer.Argument(metavar="[TRACE]", help="A trace's folder or file. By default, a simulated cluster."),
    ] = None,
    cluster: options.Cluster = None,
    speed: options.Speed = None,
    model: options.ModelFile = None,
    workers: Annotated[
        int | None, typer.Option(min=1, max=128, help="Workers to start. By default one, unless some are running.")
    ] = None,
    partitions: options.Partitions = None,
    no_learn: options.NoLearn = False,
    no_predict: options.NoPredict = False,
    trace_format: options.Format = None,
    start: options.From = None,
    until: options.Until = None,
    sample: options.Sample = 1.0,
    sample_by: options.SampleBy = "job",
) -> None:
    """Replay a trace through Kafka into predictions, alerts and PostgreSQL. Starts and stops what it needs."""
    started_s = time.monotonic()
    from foreshock import demo, replaying, settings
    from foreshock.crew import Crew
    from foreshock.deployment import deploy
    from foreshock.summary import describe
    from storage import partitioning
    from storage.database import WORKER
    from storage.summary import summarise

    configured = settings.load(partitions=partitions, learn=False if no_learn else None)
    if trace is None:
        trace = demo.trace(configured.home)
        model = model if model or no_predict else demo.model(configured.home)
    wanted = request(trace, cluster, speed, model, no_predict, trace_format, start, until, sample, sample_by)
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
