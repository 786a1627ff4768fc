"""`foreshock notify`."""

import logging
import signal
from contextlib import suppress
from typing import Annotated

import typer

from foreshock.commands import options

log = logging.getLogger(__name__)

Urls = list[str] | None


def notify(
    alertmanager: Annotated[Urls, typer.Option(metavar="URL", help="An Alertmanager. Repeat it for a cluster.")] = None,
    webhook: Annotated[Urls, typer.Option(metavar="URL", help="Gets each CloudEvent. May be repeated.")] = None,
    slack: Annotated[Urls, typer.Option(metavar="URL", help="A Slack-shaped webhook. May be repeated.")] = None,
    replayed: Annotated[bool, typer.Option("--replayed", help="Deliver the alerts of history too.")] = False,
    test: Annotated[bool, typer.Option("--test", help="Send each receiver a sample, and say how it went.")] = False,
    optional: Annotated[bool, typer.Option("--optional", help="With no receiver, idle rather than fail.")] = False,
    probe_address: options.ProbeAddress = None,
) -> None:
    """Deliver alerts to Alertmanager and webhooks, until interrupted. A second one stands by."""
    from foreshock import settings
    from foreshock.delivery.receivers import HOW_TO_SET, receivers
    from foreshock.terminal import start_logging
    from records.errors import ForeshockError
    from records.probes import serve_probes

    urls = {"alertmanager": alertmanager or None, "webhook": webhook or None, "slack": slack or None}
    configured = settings.load(**urls, notify_replayed=replayed or None, probe_address=probe_address)
    if not (wanted := receivers(configured)) and (test or not optional):
        raise ForeshockError(f"There is no receiver. Give --alertmanager, --webhook or --slack, or {HOW_TO_SET}.")
    if test:
        from foreshock.delivery.sample import send_sample

        problems = []
        for receiver in wanted:
            problems.append(problem := send_sample(receiver))
            typer.echo(f"{receiver.name}: {f'FAILED: {problem}' if problem else 'took the sample'}")
        raise typer.Exit(int(any(problems)))
    start_logging(timestamps=True)
    with suppress(KeyboardInterrupt):
        if not wanted:
            log.warning("There is no receiver, so nobody is paged. To change that, %s.", HOW_TO_SET)
            serve_probes(configured.probe_address, lambda: None, lambda: None)
            while True:
                signal.pause()
        from foreshock.delivery.service import Delivery
        from foreshock.deployment import deploy

        with deploy(configured, "notify", patient=True) as deployment:
            Delivery(deployment, wanted).run()
