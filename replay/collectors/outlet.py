"""A collector's way out: it publishes records, and remembers how far it is, in one step that a crash cannot split."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from records.broker import Broker
from records.public import Heartbeat, PublicRecord
from records.sender import Sender
from replay.collectors import metrics
from storage import notebooks
from storage.clusters import Cluster
from storage.database import Database
from storage.ownership import Fenced

UNREADY_AFTER_S = 120
_UNSENT = ""
"""The key of the records that Kafka may not have yet."""

_encode = msgspec.json.Encoder().encode


class Outlet:
    """Use it from one thread. `memory` is what earlier collectors of this cluster remembered, as of the start.

    Records are written down, with the changes to the memory, before they are sent. After a crash they are sent again,
    and intake drops those that it has seen. A second collector for the cluster takes over: the first gets `Fenced`.
    """

    def __init__(self, broker: Broker, database: Database, cluster: Cluster) -> None:
        self.cluster = cluster.name
        self._database, self._topic, self._sender = database, broker.topics.records, Sender(broker)
        self._beat_s: float | None = None
        self._closed = False
        self._notebook, self.memory = notebooks.take(database, f"the collector of {cluster.name}", cluster)
        if unsent := self.memory.pop(_UNSENT, None):
            self._deliver(unsent)

    def send(self, records: Sequence[PublicRecord], remember: Mapping[str, Any] | None = None) -> None:
        """Returns once Kafka has the records, in this order. In `remember`, None forgets a key.

        With nothing to remember they are not written down, and a crash can lose them. That suits usage.
        """
        messages = [_encode(record).decode() for record in records]
        if remember:
            self._write({**remember, _UNSENT: messages or None})
        if remember and messages:
            self._deliver(messages)
        else:
            self._publish(messages)
        metrics.RECORDS.inc(len(messages))

    def beat(self, time_s: float) -> None:
        """Says that all that happened before that time has been sent. Call it only while the source answers."""
        self._write({})
        self._publish([_encode(Heartbeat(time=time_s, cluster=self.cluster)).decode()])
        self._beat_s = time.monotonic()
        metrics.HEARTBEAT.set(time_s)

    def unready(self) -> str | None:
        """For `/readyz`. Any thread may ask."""
        if self._beat_s is None:
            return "starting"
        silent_s = time.monotonic() - self._beat_s
        return f"nothing has been collected for {silent_s:.0f} s" if silent_s > UNREADY_AFTER_S else None

    def close(self) -> None:
        """Ends the collector, with `Fenced`, when it next writes anything down. Any thread may call it."""
        self._closed = True

    def _deliver(self, messages: list[str]) -> None:
        self._publish(messages)
        self._write({_UNSENT: None})

    def _write(self, changes: Mapping[str, Any]) -> None:
        if self._closed:
            raise Fenced("the collector was told to stop")
        notebooks.write(self._database, self._notebook, changes)

    def _publish(self, messages: list[str]) -> None:
        for message in messages:
            self._sender.send(self._topic, message, key=self.cluster)  # one partition keeps their order
        self._sender.flush()
