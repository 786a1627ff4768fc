"""The few questions and orders that Foreshock has for Kafka's administrative interface."""

from collections.abc import Iterable
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from records.broker import Broker
from records.errors import ForeshockError

TIMEOUT_S = 10


class Admin:
    """Every method blocks for up to `TIMEOUT_S`, and raises `KafkaException` if Kafka does not answer."""

    def __init__(self, broker: Broker) -> None:
        self._servers = broker.servers
        self._last_error: str | None = None
        config = broker.librdkafka()
        config["error_cb"] = self._note
        try:
            self.client = AdminClient(config)
        except KafkaException as error:
            raise ForeshockError(f"The Kafka address cannot be used: {error.args[0].str()}") from None

    def spans(self, topic: str, partitions: Iterable[int]) -> dict[int, range]:
        """Returns the offsets that each partition holds."""
        partitions = [*partitions]
        low, high = (self._offsets(topic, partitions, spec) for spec in (OffsetSpec.earliest(), OffsetSpec.latest()))
        return {partition: range(low[partition], high[partition]) for partition in partitions}

    def trim(self, topic: str, partition: int, before: int) -> None:
        """Lets Kafka delete the partition's messages below that offset."""
        request = [TopicPartition(topic, partition, before)]
        for answer in self.client.delete_records(request, request_timeout=TIMEOUT_S).values():
            answer.result()

    def lacks(self, topic: str) -> bool:
        """True only if Kafka answers, and has no such topic."""
        with suppress(KafkaException):
            return topic not in self.client.list_topics(timeout=1).topics
        return False

    def explain(self, error: KafkaException) -> str:
        """A request that fails only says that it timed out. The connection knows why: a wrong password, say."""
        self.client.poll(0)
        return f"Cannot use Kafka at {self._servers}: {self._last_error or error.args[0].str()}"

    def _offsets(self, topic: str, partitions: list[int], spec: OffsetSpec) -> dict[int, int]:
        if not partitions:
            return {}
        request = {TopicPartition(topic, partition): spec for partition in partitions}
        answers = self.client.list_offsets(request, request_timeout=TIMEOUT_S)
        return {asked.partition: answer.result().offset for asked, answer in answers.items()}

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str()
