"""The life of `foreshock notify`: a thread for each receiver, and the answers to health checks."""

import threading
import time
from concurrent.futures import FIRST_COMPLETED, wait

from confluent_kafka import KafkaException

from foreshock.background import in_background
from foreshock.delivery.courier import Courier
from foreshock.delivery.posting import TIMEOUT_S
from foreshock.delivery.receivers import Receiver
from foreshock.deployment import Deployment
from records.admin import Admin
from records.probes import serve_probes

LOOK_EVERY_S = 5
STUCK_AFTER_S = 120


class Delivery:
    def __init__(self, deployment: Deployment, receivers: list[Receiver]) -> None:
        self._deployment, self._stop = deployment, threading.Event()
        self._couriers = [Courier(deployment, receiver, self._stop) for receiver in receivers]
        self._kafka_problem: str | None = None

    def run(self) -> None:
        """Works until it is interrupted, and then lets the requests that are under way finish."""
        serve_probes(self._deployment.settings.probe_address, self._trouble, self._unready)
        admin = Admin(self._deployment.broker)
        working = [in_background(courier.receiver.name, courier.run) for courier in self._couriers]
        try:
            while not (ended := wait(working, LOOK_EVERY_S, FIRST_COMPLETED).done):
                try:
                    admin.client.list_topics(timeout=LOOK_EVERY_S)
                    self._kafka_problem = None
                except KafkaException as error:
                    self._kafka_problem = admin.explain(error)
            ended.pop().result()
        finally:
            self._stop.set()
            wait(working, TIMEOUT_S + 2)

    def _trouble(self) -> str | None:
        """Waiting for a service or a receiver is no fault of ours."""
        stuck = [each.receiver.name for each in self._couriers if time.monotonic() - each.alive_s > STUCK_AFTER_S]
        return f"stuck on {', '.join(stuck)}" if stuck and not self._unready() else None

    def _unready(self) -> str | None:
        return "waiting for PostgreSQL" if self._deployment.database.down_since else self._kafka_problem
