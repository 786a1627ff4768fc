"""`foreshock alerts`."""

from typing import Annotated

import typer


def alerts(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep reading, until interrupted.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the CloudEvents messages, one a line.")] = False,
    cluster: Annotated[str | None, typer.Option(metavar="NAME", help="Only this cluster's.")] = None,
    kind: Annotated[list[str] | None, typer.Option(help="Only this kind. May be repeated.")] = None,
) -> None:
    """Read the alert topics from their beginning."""
    from foreshock import settings
    from foreshock.connections import open_broker
    from foreshock.subscriber import read_alerts, worded
    from foreshock.terminal import errors

    shown = 0
    with open_broker(settings.load()) as broker:
        for event in read_alerts(broker, kind, follow):
            if cluster in (None, event.data.cluster):
                typer.echo(event.model_dump_json() if as_json else worded(event))
                shown += 1
    if not shown:
        errors.print("No alerts. Those that Kafka has expired are still in the `alerts` view.")
