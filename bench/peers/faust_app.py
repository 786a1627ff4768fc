"""The job in Faust, the usual way: for each record a table update, a call of the models and an INSERT."""

import asyncio
import math
import os
import traceback
from functools import cache

import faust
import msgspec
import sqlalchemy as sa

from bench.peers.join import CODES, Joined, follow
from bench.peers.peer import Peer
from bench.peers.results import FORECAST_NAMES, KINDS, meetings_of, memory_class
from bench.peers.scoring import score
from bench.peers.state import Family
from records.public import PublicRecord
from records.results import MEETINGS
from records.schema import to_datetime
from storage import tables


@cache
def _statement(table: sa.Table, names: tuple[str, ...]) -> str:
    return f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join(['%s'] * len(names))})"


@cache
def _column_names(table: sa.Table) -> frozenset[str]:
    return frozenset(table.c.keys())


def _insert(peer: Peer, table: sa.Table, values: dict) -> None:
    times = {stored: to_datetime(values[name]) for name, stored in tables.TIME_COLUMNS.items() if values.get(name)}
    names = _column_names(table)
    row = {name: value for name, value in values.items() if name in names} | times | {"cluster": peer.name}
    peer.add_day(table, row["time"].date())
    peer.connection.execute(_statement(table, tuple(row)), [*row.values()])


def _store(peer: Peer, joined: Joined, forecasts: list[list[float]]) -> None:
    values = msgspec.structs.asdict(joined.record) | msgspec.structs.asdict(joined)
    values |= {name: codes.get(values.get(name)) for name, codes in CODES.items()}
    values["model_id"] = None if joined.risk is None else peer.model_id
    for forecast in forecasts:
        values |= {name: x if math.isfinite(x) else None for name, x in zip(FORECAST_NAMES, forecast, strict=True)}
        values["memory_class"] = None if joined.memory_ratio is None else int(memory_class(joined.memory_ratio))
    _insert(peer, tables.RECORD_TABLES[KINDS[type(joined.record)]], values)
    for meeting in meetings_of(joined):
        _insert(peer, tables.meetings, dict(zip(MEETINGS.names, meeting, strict=True)))


async def main() -> None:
    peer, decode = Peer.from_command_line(), msgspec.json.Decoder(PublicRecord).decode
    peer.connection.autocommit = True
    app = faust.App(
        peer.group,
        broker=f"kafka://{peer.kafka}",
        datadir=peer.folder,
        store="memory://",
        key_serializer="raw",
        value_serializer="raw",
        topic_partitions=peer.partitions,
        topic_disable_leader=True,
        table_standby_replicas=0,
        web_enabled=False,
    )
    table = app.Table("state", key_type=bytes, value_type=bytes, partitions=peer.partitions)

    def process(message: faust.types.Message) -> None:
        family = Family(lambda name: table.get(message.key + name))
        joined = follow(decode(message.value), message.offset * peer.partitions + message.partition, family)
        _store(peer, joined, score(peer.model, [joined]).tolist())
        for name, value in family.changes():
            table[message.key + name] = value

    @app.agent(app.topic(peer.topic))
    async def records(stream: faust.StreamT) -> None:
        left = peer.records
        async for event in stream.events():
            peer.at_work()
            try:
                process(event.message)
            except Exception:  # Faust would drop the record and carry on
                traceback.print_exc()
                os._exit(1)
            if not (left := left - 1):
                await app.producer.flush()
                peer.report()
                os._exit(0)

    await app.start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
