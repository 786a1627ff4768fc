"""Quix Streams as a bare consumer, which hands its batches to Foreshock's decoder and step and keeps no durable state.

It would lose all history at a restart. It shows what Quix's loop costs when no Python of ours runs for each record.
"""

import time
from collections import defaultdict

import pyarrow as pa
from quixstreams import message_context

from bench.peers.peer import Peer
from bench.peers.quix_app import SCORED_ROWS, Batches, application
from bench.peers.topic import lines
from bench.rig import warm_up_trace
from records.policy import Policy
from records.schema import RECORD
from replay.intake.decoding import decode
from replay.routing import Router
from streams.state import State
from streams.step import step


def _records(messages: list[bytes]) -> pa.Table:
    decoded = decode(messages, time.time()).sort_by("row")
    return decoded.select([name for name in decoded.column_names if name in RECORD.names])


def main() -> None:
    peer, policy, router = Peer.from_command_line(), Policy(), Router()
    step(State(), Router().route(_records(next(lines(warm_up_trace()))["value"].to_pylist())), 0, peer.model, policy)
    states: dict[int, State] = defaultdict(State)
    waiting: dict[int, list[bytes]] = {}

    def hold(value: bytes) -> None:
        if (messages := waiting.get(partition := message_context().partition)) is None:
            peer.at_work()
            messages = waiting[partition] = []
        messages.append(value)

    def write(_: list) -> None:
        for partition, messages in waiting.items():
            for first in range(0, len(messages), SCORED_ROWS):
                records = router.route(_records(messages[first : first + SCORED_ROWS]))
                peer.copy(step(states[partition], records, 0, peer.model, policy))
        waiting.clear()

    app = application(peer)
    app.dataframe(app.topic(peer.topic, value_deserializer="bytes")).update(hold).sink(Batches(app, peer, write))
    app.run()
    peer.report()


if __name__ == "__main__":
    main()
