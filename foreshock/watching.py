"""What `foreshock watch` does for any source: starts what is not running, then runs the source's collector."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from threading import Event

from foreshock import settings
from foreshock.background import in_background
from foreshock.companions import missing, start_companions, start_delivery
from foreshock.crew import LOOK_EVERY_S, Crew
from foreshock.delivery.feed import Feed
from foreshock.delivery.screen import print_alerts
from foreshock.deployment import Deployment, deploy
from foreshock.terminal import start_logging
from records.errors import ForeshockError
from records.probes import serve_probes
from replay.collectors.outlet import Outlet
from storage import clusters
from storage.clusters import LIVE, Cluster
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
            if console := start_companions(crew, configured, missing(crew, configured, database)):
                log.info("The console is at %s", console)
        outlet, ready = Outlet(deployment.broker, database, cluster), Event()
        serve_probes(configured.probe_address, lambda: None, lambda: outlet.unready() if ready.is_set() else "starting")
        collecting = in_background("collector", lambda: collect(outlet))
        try:
            if alone:
                _announce(cluster, ready)
            else:
                _accompany(collecting, cluster, crew, deployment, ready)
            collecting.result()
        except KeyboardInterrupt:
            log.info("Stopping.")
        except Fenced as error:
            raise ForeshockError(f"Stopping: {error}.") from None
        finally:
            outlet.close()


def _accompany(collecting: Future, cluster: Cluster, crew: Crew, deployment: Deployment, ready: Event) -> None:
    """Prints alerts while the collector runs, and takes over the work of other commands' processes when they stop."""
    database, configured = deployment.database, deployment.settings
    before, looked_s = clusters.progress(database, cluster), time.monotonic()
    log.info("Waiting for the first records to be scored. Nothing is missed meanwhile.")
    with closing(Feed(deployment.broker, database, {}, replayed=False)) as feed:
        while not collecting.done():
            crew.check()
            if not ready.is_set() and clusters.progress(database, cluster) != before:
                _announce(cluster, ready)
            print_alerts(feed, cluster.name)
            if time.monotonic() - looked_s > LOOK_EVERY_S:
                looked_s = time.monotonic()
                start_delivery(crew, configured, database)
                if wanted := missing(crew, configured, database):
                    log.info("Starting what no longer runs elsewhere: %s.", ", ".join(wanted))
                    start_companions(crew, configured, wanted)


def _announce(cluster: Cluster, ready: Event) -> None:
    ready.set()
    log.info("Watching %s. Ctrl-C stops it.", cluster.name)
