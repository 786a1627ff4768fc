"""What `foreshock watch` does for any source: starts what is not running, then runs the source's collector."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress

from foreshock import settings
from foreshock.companions import companions, missing, start_companions
from foreshock.crew import Crew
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
            wanted = missing(database, [WORKER, *companions(configured)])
            if console := start_companions(crew, configured, wanted):
                log.info("The console is at %s", console)
        outlet = Outlet(deployment.broker, database, cluster)
        serve_probes(configured.probe_address, lambda: None, outlet.unready)
        log.info("Watching %s. `foreshock alerts --follow` prints its alerts. Ctrl-C stops it.", name)
        collecting = _in_background(lambda: collect(outlet))
        while wait([collecting], 0.5).not_done:
            crew.check()
        try:
            collecting.result()
        except Fenced as error:
            raise ForeshockError(f"Stopping: {error}.") from None


def _in_background(work: Callable[[], None]) -> Future[None]:
    """An executor's thread would keep the process from ending."""
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            work()
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="collector", daemon=True).start()
    return outcome
