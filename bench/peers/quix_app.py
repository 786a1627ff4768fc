"""The job in Quix Streams: a stateful join for each record, and a sink that scores and stores a checkpoint's worth.

State lives in Quix's RocksDB store, with its changelog. Quix serialises a value at every `set`, so the join works on
objects, and the sink sets each once, just before Quix commits the store. That is faster than its docs' own pattern.
"""

from collections.abc import Callable
from typing import Any

import msgspec
from quixstreams import Application, State, message_context
from quixstreams.models import Deserializer
from quixstreams.sinks import BaseSink
from quixstreams.state.rocksdb import RocksDBOptions

from bench.peers.join import Joined, follow
from bench.peers.peer import Peer
from bench.peers.results import results
from bench.peers.scoring import score
from bench.peers.state import Family
from records.public import PublicRecord

SCORED_ROWS = 16_384


def application(peer: Peer) -> Application:
    """Commits every 5 s, at least once: Quix's defaults. Exactly once would cost more, and not cover PostgreSQL."""
    return Application(
        peer.kafka,
        consumer_group=peer.group,
        auto_offset_reset="earliest",
        state_dir=peer.folder,
        rocksdb_options=RocksDBOptions(compression_type="none"),
        producer_extra_config={"linger.ms": 100, "compression.type": "lz4"},
        broker_availability_timeout=0,
        loglevel="WARNING",
    )


class Batches(BaseSink):
    """Hands `write` all values since the last checkpoint, and stops the application after the last record."""

    def __init__(self, app: Application, peer: Peer, write: Callable[[list], None]) -> None:
        super().__init__()
        self._app, self._left, self._write, self._values = app, peer.records, write, []

    def add(self, value: Any, key: Any, timestamp: int, headers: Any, topic: str, partition: int, offset: int) -> None:
        self._values.append(value)
        if len(self._values) == self._left:
            self._app.stop()

    def flush(self) -> None:
        values, self._values = self._values, []
        self._left -= len(values)
        self._write(values)


class Records(Deserializer):
    _decode = msgspec.json.Decoder(PublicRecord).decode

    def __call__(self, value: bytes, ctx: Any) -> PublicRecord:
        return self._decode(value)


def main() -> None:
    peer = Peer.from_command_line()
    families: dict[bytes, Family] = {}
    states: dict[bytes, State] = {}

    def join(record: PublicRecord, key: bytes, _timestamp: int, _headers: Any, state: State) -> Joined:
        if (family := families.get(key)) is None:
            peer.at_work()
            family = families[key] = Family(state.get_bytes)
            states[key] = state
        context = message_context()
        return follow(record, context.offset * peer.partitions + context.partition, family)

    def write(batch: list[Joined]) -> None:
        for first in range(0, len(batch), SCORED_ROWS):  # so many stay in the processor's cache
            some = batch[first : first + SCORED_ROWS]
            for found in results(some, score(peer.model, some)):
                peer.copy(found)
        for key, family in families.items():
            set_bytes = states[key].set_bytes
            for name, value in family.changes():
                set_bytes(name, value)
        families.clear()  # another consumer may have the partition after this checkpoint
        states.clear()

    app = application(peer)
    frame = app.dataframe(app.topic(peer.topic, value_deserializer=Records()))
    frame.apply(join, stateful=True, metadata=True).sink(Batches(app, peer, write))
    app.run()
    peer.report()


if __name__ == "__main__":
    main()
