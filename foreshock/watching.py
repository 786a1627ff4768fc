"""What `foreshock watch` does for any source: starts what is not running, then runs the source's collector."""

import logging
from collections.abc import Callable
from contextlib import closing, suppress

from foreshock import settings
from foreshock.background import in_background
from foreshock.companions import companions, missing, start_companions, start_delivery
from foreshock.crew import Crew
from foreshock.delivery.feed import Feed
from foreshock.delivery.screen import print_alerts
from foreshock.deployment import deploy
from foreshock.terminal import start_logging
from records.errors import ForeshockError
from records.probes import serve_probes
from replay.collectors.outlet import Outlet
from storage import clusters
from storage.clusters import LIVE
from storage.database import WORKER
from storage.ownership import Fenced

log = logging.getLogger(__name__)


def watch(name: str, collect: Callable[[Outlet], None], alone: bool, probe_address: str | None) -> None:
    """Runs `collect` until interrupted. With `alone`, starts nothing beside it."""
    start_logging(timestamps=True)
    configured = settings.load(probe_address=probe_address)
    with (
        suppress(KeyboardInterrupt),
        deploy(configured, "collector", patient=alone) as deployment,
        Crew(configured, log_level="warning") as crew,
    ):
        database = deployment.database
        cluster = clusters.ensure(database, name, LIVE, "UTC", configured.partitions)
        if cluster.source != LIVE:
            raise ForeshockError(f"The cluster {name} holds a replayed trace. Choose another name with --cluster.")
        if not alone:
            log.info("Alerts are printed here, and go to %s.", start_delivery(crew, configured, database))
            wanted = missing(database, [WORKER, *companions(configured)])
            if console := start_companions(crew, configured, wanted):
                log.info("The console is at %s", console)
        outlet = Outlet(deployment.broker, database, cluster)
        serve_probes(configured.probe_address, lambda: None, outlet.unready)
        log.info("Watching %s. Ctrl-C stops it.", name)
        collecting = in_background("collector", lambda: collect(outlet))
        if not alone:
            with closing(Feed(deployment.broker, database, {}, replayed=False)) as feed:
                while not collecting.done():
                    crew.check()
                    print_alerts(feed, name)
        try:
            collecting.result()
        except Fenced as error:
            raise ForeshockError(f"Stopping: {error}.") from None
