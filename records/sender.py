"""A Kafka producer that keeps order, repeats nothing, and waits for as long as Kafka is down."""

import logging
from collections.abc import Mapping

from confluent_kafka import KafkaError, Message, Producer

from records.broker import Broker
from records.errors import ForeshockError

log = logging.getLogger(__name__)

PATIENCE_S = 10


class Sender:
    def __init__(self, broker: Broker) -> None:
        self._servers = broker.servers
        self._refusal: str | None = None
        self._producer = Producer(
            {
                **broker.librdkafka(),
                "enable.idempotence": True,
                "enable.gapless.guarantee": True,
                "message.timeout.ms": 0,
                "linger.ms": 1,
                "partitioner": "murmur2_random",  # as Java's clients choose
                "queue.buffering.max.kbytes": 65_536,
            }
        )

    def send(
        self,
        topic: str,
        value: bytes | str,
        *,
        key: str | None = None,
        partition: int = -1,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """Queues a message, blocking while the queue is full. Raises if Kafka has refused an earlier one."""
        while True:
            self._producer.poll(0)
            self._check()
            try:
                self._producer.produce(
                    topic, value, key, partition, headers=[*(headers or {}).items()], on_delivery=self._delivered
                )
                return
            except BufferError:
                self.flush()

    def flush(self) -> None:
        """Returns once Kafka has acknowledged everything sent so far."""
        waited_s = 0
        while self._producer.flush(1):
            waited_s += 1
            if waited_s % PATIENCE_S == 0:
                log.warning("Waiting for Kafka at %s, which has not answered for %d s.", self._servers, waited_s)
        self._check()

    def _delivered(self, error: KafkaError | None, message: Message) -> None:
        if error and not self._refusal:
            self._refusal = f"Kafka refused a message for {message.topic()}: {error.str()}"

    def _check(self) -> None:
        if self._refusal:
            raise ForeshockError(self._refusal)
