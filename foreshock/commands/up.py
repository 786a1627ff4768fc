"""`foreshock up`."""

import time
from typing import Annotated

import typer

from foreshock.commands import options


def up(
    workers: Annotated[int, typer.Option(min=1, max=128, help="Workers to start.")] = 1,
    partitions: options.Partitions = None,
) -> None:
    """Run Kafka, PostgreSQL, workers, intake, delivery and the console until interrupted, and say how to connect."""
    from foreshock import settings
    from foreshock.companions import COMPANIONS, start_companions, start_delivery
    from foreshock.console.address import host_and_port
    from foreshock.crew import Crew
    from foreshock.delivery.receivers import receivers
    from foreshock.deployment import deploy
    from storage.database import WORKER

    configured = settings.load(partitions=partitions)
    host_and_port(configured)  # refuses an unsafe address before anything is started
    receivers(configured)  # and a URL that cannot be used
    with deploy(configured) as deployment, Crew(configured, log_level="info") as crew:
        crew.start(WORKER, workers, configured.probe_address, preload=True)
        delivery = start_delivery(crew, configured, deployment.database)
        console = start_companions(crew, configured, COMPANIONS)
        topics = deployment.broker.topics
        typer.echo(
            f"Foreshock is up. Ctrl-C stops it.\n"
            f"  console     {console or configured.console_address}\n"
            f"  Kafka       {deployment.broker.servers}\n"
            f"  alerts      {topics.alerts('*')}, or: foreshock alerts --follow\n"
            f"  sent on to  {delivery}\n"
            f"  records in  {topics.records}, or: foreshock replay TRACE\n"
            f'  PostgreSQL  {deployment.database.place}: psql "$(foreshock db url)", or: foreshock sql QUERY'
        )
        try:
            while True:
                crew.check()
                time.sleep(0.5)
        except KeyboardInterrupt:
            typer.echo("Stopping.")
