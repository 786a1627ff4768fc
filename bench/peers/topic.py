"""A trace as a topic of public JSON records, keyed by owner and in order, so that a peer need not sort or regroup."""

from collections.abc import Iterable, Iterator
from functools import partial
from hashlib import blake2b
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import KafkaException, Producer

from bench.peers.join import CODES
from bench.peers.results import KINDS
from bench.rig import cached
from records.schema import AFTER_TRACE_US, FIELDS, RECORD, SECOND_US, concat
from replay.intake.instants import Sorter
from replay.routing import Router
from replay.trace import open_trace, read

CLUSTER = "default"
LINES = pa.schema({"key": pa.int64(), "value": pa.binary()})
BATCH_ROWS = 65_536

_COUNTS = """select key, count(*) as records, count(*) filter (contains(decode(value), '"type":"schedule"')) as starts,
    count(*) filter (contains(decode(value), '"kind":"usage"')) as windows from lines group by key order by key"""


def lines(trace: Path) -> Iterator[pa.RecordBatch]:
    """Yields the trace's LINES. They are converted once, and cached."""
    files = [(file.name, file.fingerprint) for file in open_trace(trace).files]
    name = f"{trace.resolve().name}-{blake2b(repr(files).encode(), digest_size=4).hexdigest()}.arrows"
    with pa.ipc.open_stream(cached(name, partial(_write, trace))) as reader:
        yield from reader


def convert(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Leaves out what the topic cannot carry: attributes, rejects, times after the trace and exact repeats."""
    router, sorter, connection = Router(), Sorter(), duckdb.connect()
    for records in _whole_instants(batches):
        # Intake has its own order within an instant, and the peers must see the same.
        places = {"partition": np.zeros(len(records), np.int32), "offset": np.arange(len(records))}
        for name, values in places.items():
            records = records.append_column(name, pa.array(values))
        records = router.route(sorter.sort(records, 0))
        query = f"select family as key, {_json(records.column_names)} as value from records"
        found = connection.from_arrow(records).query("records", query).to_arrow_table().cast(LINES).drop_null()
        yield found.take(pc.index_in(pc.unique(found["value"]), found["value"]))


def some_owners(trace: Path, records: int) -> Iterator[pa.RecordBatch]:
    """Yields all lines of a few owners, up to so many, with about the trace's own shares of starts and of usage.

    A trace's first records would not do as a sample: they are submissions, which no model scores.
    """
    source = pa.RecordBatchReader.from_batches(LINES, lines(trace))
    counts = duckdb.connect().from_arrow(source).query("lines", _COUNTS).fetchnumpy()
    owners = np.column_stack([counts[name] for name in ("records", "starts", "windows")])
    mix, taken, chosen = owners.sum(axis=0) / counts["records"].sum(), np.zeros(3), np.zeros(len(owners), bool)
    while len(fitting := np.flatnonzero(~chosen & (counts["key"] != 0) & (taken[0] + owners[:, 0] <= records))):
        sums = taken + owners[fitting]
        off_mix = np.abs(sums - sums[:, :1] * mix).sum(axis=1)
        best = np.argmax(sums[:, 0] - 5 * off_mix)  # a large sample is good, and the right mix is better
        if chosen.any() and off_mix[best] > 0.05 * sums[best, 0] and taken[0] > records / 2:
            break
        taken, chosen[fitting[best]] = sums[best], True
    if not chosen.any():
        raise SystemExit(f"Every owner has over {records:,} records: raise --faust-records.")
    wanted = pa.array(counts["key"][chosen])
    return (batch.filter(pc.is_in(batch["key"], wanted)) for batch in lines(trace))


def publish(kafka: str, topic: str, partitions: int, batches: Iterable[pa.RecordBatch], codec: str = "lz4") -> int:
    """Returns the number of records, once Kafka has them all."""

    def check(error: object, _: object) -> None:
        raise KafkaException(error)

    config = {"enable.idempotence": True, "compression.type": codec, "linger.ms": 50, "batch.size": 256 << 10}
    producer = Producer(
        {"bootstrap.servers": kafka, "delivery.report.only.error": True, "on_delivery": check, **config}
    )
    count = 0
    for batch in batches:
        keys, homes = batch["key"].cast(pa.string()).to_pylist(), (batch["key"].to_numpy() % partitions).tolist()
        for value, key, partition in zip(batch["value"].to_pylist(), keys, homes, strict=True):
            producer.produce(topic, value, key, partition)
        producer.flush()
        count += len(batch)
    return count


def _write(trace: Path, file: Path) -> None:
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with (
        read(open_trace(trace), scratch=file.parent) as ordered,
        pa.ipc.new_stream(str(file), LINES, options=options) as writer,
    ):
        kept = 0
        for table in convert(ordered.batches()):
            writer.write_table(table, BATCH_ROWS)
            kept += len(table)
    print(f"{kept:,} of the trace's {ordered.total:,} records can be sent as public records.")


def _whole_instants(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held = []
    for batch in batches:
        time_us = batch["time_us"].to_numpy()
        if cut := int(time_us.searchsorted(time_us[-1])):
            yield concat([*held, batch[:cut]]).combine_chunks()
            held = []
        held.append(batch[cut:])
    yield concat(held).combine_chunks()


def _json(present: list[str]) -> str:
    """Returns SQL for a record's JSON, or for null. `concat` passes over nulls, and so over fields that are unknown."""
    cases = []
    for record_type, kind in KINDS.items():
        values = {name: _value(name) for name in record_type.__struct_fields__ if name in FIELDS[kind]}
        values = {name: value for name, value in values.items() if name in present}
        times = [name for name in ("time", "start") if f"{name}_us" in FIELDS[kind] and f"{name}_us" in present]
        values |= {name: f"{name}_us / {SECOND_US}" for name in times}
        parts = [f"""',"{name}":' || {value}""" for name, value in values.items()]
        usable = f"kind = {kind.value} and time_us < {AFTER_TRACE_US}"
        cases.append(f"""when {usable} then concat('{{"kind":"{kind.name.lower()}"', {", ".join(parts)}, '}}')""")
    return f"case {' '.join(cases)} end"


def _value(name: str) -> str:
    if name in CODES:
        return f"""'"' || {[*CODES[name]]}["{name}" + 1] || '"'"""
    kind = RECORD.field(name).type
    if kind == pa.bool_():
        return f'nullif("{name}", false)'
    return f'to_json("{name}")' if kind == pa.string() and name != "labels" else f'"{name}"'
