"""`foreshock worker`."""

import logging
import os
import sys
import time

from foreshock.commands import options

log = logging.getLogger(__name__)


def worker(probe_address: options.ProbeAddress = None) -> None:
    """Score and store frames from Kafka until interrupted. Start as many as there are partitions."""
    from foreshock import settings
    from foreshock.deployment import deploy
    from foreshock.terminal import start_logging
    from foreshock.warming import get_ready
    from records.errors import ForeshockError
    from storage.database import WORKER
    from streams.worker.runtime import tune_runtime
    from streams.worker.serve import CURED_BY_RESTART, serve

    tune_runtime()
    start_logging(timestamps=True)
    configured = settings.load(probe_address=probe_address)
    with deploy(configured, WORKER, patient=True, meanwhile=get_ready) as deployment:
        error = serve(deployment.broker, deployment.database, configured.probe_address, configured.retention_days)
        if isinstance(error, CURED_BY_RESTART):
            log.warning("Starting afresh from the last checkpoint: %s", error)
            time.sleep(1)
            os.execv(sys.executable, sys.orig_argv)
        if error:
            log.error(
                "The worker cannot go on: %s", error, exc_info=None if isinstance(error, ForeshockError) else error
            )
    os._exit(1 if error else 0)  # threads of Faust's, and any that wait for a service, would never end
