"""Intake's CPU on a backlog (which needs kcat), and its share of a live record's delay: python -m bench.intake"""

import json
import subprocess
import time
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
from confluent_kafka import Consumer, TopicPartition

from bench import latency, rig
from records import frames
from records.schema import SECOND_US
from replay.intake.decoding import decode
from replay.intake.reader import BATCH_MESSAGES
from tests.sites import until

PIPED_RECORDS = 900_000
"""No worker runs, so every count stays under the million that pauses intake."""

LIVE_RATE, LIVE_TASKS, LIVE_S, WARM_UP_S, LATENESS_S = 25_000, 200_000, 30, 5, 1


def messages(count: int, start_s: float) -> list[bytes]:
    """Nine usage windows to each task event, 25,000 to a second of event time."""

    def record(number: int) -> dict:
        end, start = (datetime.fromtimestamp(start_s + number / 25_000 - ago, UTC).isoformat() for ago in (0, 60))
        ids = {"time": end, "job": f"job-{number % 997}", "task": str(number % 101), "machine": f"node-{number % 500}"}
        if number % 10:
            used = {"cpu_avg": 0.25, "cpu_peak": 0.5, "memory_avg": 1e9 + number, "memory_peak": 2e9 + number}
            return {"kind": "usage", "start": start, **ids, **used}
        asked = {"owner": f"user-{number % 997 % 40}", "tier": "batch", "cpu_request": 1, "memory_limit": 4e9}
        return {"kind": "task", "type": "schedule", **ids, **asked}

    return [json.dumps(record(number)).encode() for number in range(count)]


def decoder() -> None:
    good = messages(BATCH_MESSAGES, time.time() - 3600)
    some_bad = [message[:-9] if number % 100 == 0 else message for number, message in enumerate(good)]
    for name, batch in {"all good": good, "1% bad": some_bad}.items():
        decode(batch, time.time())
        began_s = time.process_time()
        for _ in range(20):
            decode(batch, time.time())
        print(f"Decoder, {name}: {20 * len(batch) / (time.process_time() - began_s):,.0f} records per CPU second")


def backlog() -> None:
    """Pipes history in with kcat while intake runs."""
    lines = b"\n".join(messages(PIPED_RECORDS, time.time() - 86_400))
    with rig.scratch_site() as site, site.running("intake", "--no-learn") as process:
        rig.await_log(process, "Reading")
        began_s = rig.cpu_s(process.pid)
        subprocess.run(["kcat", "-P", "-b", site.kafka, "-t", f"{site.prefix}.records"], input=lines, check=True)
        until(lambda: site.value("select records from intake_counts") == PIPED_RECORDS, "the records")
        rate, late = PIPED_RECORDS / (rig.cpu_s(process.pid) - began_s), site.value("select late from intake_counts")
        peak_mib = rig.memory_mib(process.pid, "VmHWM")
        print(f"Backlog: {rate:,.0f} records per CPU second, {late} late, {peak_mib:.0f} MiB. {rig.load()}")


def live() -> None:
    """Times the records of the first partition, from their publication until intake hands their frame to Kafka."""
    with rig.scratch_site() as site, site.running("intake", "--lateness", LATENESS_S) as process:
        rig.await_log(process, "Reading")
        began_s, from_s = rig.cpu_s(process.pid), time.time() + WARM_UP_S
        sent, *_ = latency.send(site, LIVE_RATE, LIVE_TASKS, LIVE_S, probes_a_second=20)
        cores, load = (rig.cpu_s(process.pid) - began_s) / LIVE_S, rig.load()
        until(lambda: site.value("select records from intake_counts") == sent, "the records")
        beyond_s = []
        with closing(Consumer({"bootstrap.servers": site.kafka, "group.id": site.prefix})) as consumer:
            consumer.assign([TopicPartition(site.broker().topics.frames, 0, 0)])
            while message := consumer.poll(2):
                sent_s = frames.decode(message.value()).records["time_us"].to_numpy() / SECOND_US
                beyond_s.append(message.timestamp()[1] / 1000 - sent_s[sent_s > from_s] - LATENESS_S)
    median_ms, p99_ms = 1000 * np.percentile(np.concatenate(beyond_s), [50, 99])
    print(f"Live: {cores:.2f} cores; beyond the allowance, median {median_ms:.0f} ms and p99 {p99_ms:.0f} ms. {load}")


if __name__ == "__main__":
    decoder()
    backlog()
    live()
