"""`foreshock up`."""

import time
from typing import Annotated

import typer

from foreshock.commands import options


def up(
    workers: Annotated[int, typer.Option(min=1, max=128, help="Workers to start.")] = 1,
    partitions: options.Partitions = None,
) -> None:
    """Keep Kafka, PostgreSQL, workers, intake and the console running until interrupted, and say how to connect."""
    from foreshock import settings
    from foreshock.companions import companions, start_companions
    from foreshock.console.address import host_and_port
    from foreshock.crew import Crew
    from foreshock.deployment import deploy
    from storage.database import WORKER

    configured = settings.load(partitions=partitions)
    host_and_port(configured)  # refuses an unsafe address before anything is started
    with deploy(configured) as deployment, Crew(configured, log_level="info") as crew:
        crew.start(WORKER, workers, configured.probe_address)
        console = start_companions(crew, configured, companions(configured))
        topics = deployment.broker.topics
        typer.echo(
            f"Foreshock is up. Ctrl-C stops it.\n"
            f"  console     {console or configured.console_address}\n"
            f"  Kafka       {deployment.broker.servers}\n"
            f"  alerts      {topics.alerts('*')}, or: foreshock alerts --follow\n"
            f"  records in  {topics.records}, or: foreshock replay TRACE\n"
            f'  PostgreSQL  {deployment.database.place}: psql "$(foreshock db url)", or: foreshock sql QUERY'
        )
        try:
            while True:
                crew.check()
                time.sleep(0.5)
        except KeyboardInterrupt:
            typer.echo("Stopping.")
