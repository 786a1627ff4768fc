"""From a record's publication to its alert, under steady load: python -m bench.latency --help

A probe is a new job whose one task fails three times. The clock runs from handing the third failure to the producer
until a subscriber has the job's `crash_loop` alert.
"""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count
from typing import Annotated

import numpy as np
import typer
from confluent_kafka import Consumer, Producer, TopicPartition

from bench import rig
from records.policy import Policy
from tests.sites import Site

TICK_S = 0.005
TASKS_A_JOB, OWNERS, TASKS_A_MACHINE = 50, 200, 40
ROUNDS_A_RUN = 20
LAST_ALERTS_S = 10


def traffic(tasks: int) -> Iterator[bytes]:
    """Yields records that lack their times. Tasks take turns: nine in ten tell their usage, the others end or start."""
    random = np.random.default_rng(0)
    used = [
        b'{"kind":"usage","cpu_avg":%.3f,"cpu_peak":%.3f,"memory_avg":%d,"memory_peak":%d,'
        % (cpu, 1.5 * cpu, memory, 1.1 * memory)
        for cpu, memory in zip(random.uniform(0.2, 0.6, 997), random.uniform(1e9, 1.2e9, 997), strict=True)
    ]
    start = b'{"kind":"task","type":"schedule","tier":"batch","cpu_request":1,"memory_request":4e9,'
    finish = b'{"kind":"task","type":"finish",'
    names = [
        b'"owner":"user-%d","job":"job-%d","task":"%d","machine":"node-%d",'
        % (task // TASKS_A_JOB % OWNERS, task // TASKS_A_JOB, task % TASKS_A_JOB, task % (tasks // TASKS_A_MACHINE + 1))
        for task in range(tasks)
    ]
    for turn in count():
        for task, name in enumerate(names):
            phase = (turn + task) % ROUNDS_A_RUN
            yield (start if not turn or phase == 1 else used[(31 * turn + task) % 997] if phase else finish) + name


def probe(name: str, now_s: float) -> list[bytes]:
    types = ["schedule", "fail"] * Policy().loop_failures
    named = {"kind": "task", "owner": name, "job": name, "task": "0", "machine": name}
    return [
        json.dumps({**named, "type": kind, "time": now_s - (len(types) - place) * 1e-4}).encode()
        for place, kind in enumerate(types)
    ]


def send(site: Site, rate: int, tasks: int, seconds: float, probes_a_second: int) -> tuple[int, float, dict]:
    """Returns the records sent, the most seconds that the producer fell behind, and when each probe was sent."""
    producer, topic = Producer({"bootstrap.servers": site.kafka, "linger.ms": 2}), f"{site.prefix}.records"
    records, sent, behind_s, probes = traffic(tasks), 0, 0.0, {}
    next(records)  # encodes them all
    began_s = time.time()
    while (elapsed_s := (now_s := time.time()) - began_s) < seconds:
        behind_s = max(behind_s, elapsed_s - sent / rate)
        times = b'"start":%.6f,"time":%.6f}' % (now_s - tasks / rate, now_s)
        for _ in range(due := min(max(int(elapsed_s * rate) - sent, 0), tasks)):
            producer.produce(topic, next(records) + times)
        sent += due
        if len(probes) < elapsed_s * probes_a_second:
            for record in probe(name := f"probe-{len(probes)}", now_s):
                producer.produce(topic, record, name)
                sent += 1
            probes[name] = time.time()
        producer.poll(0)
        time.sleep(TICK_S)
    producer.flush()
    return sent, behind_s, probes


@contextmanager
def subscribed(site: Site) -> Iterator[dict[str, float]]:
    """Yields when each job's first alert arrived, as they come."""
    heard, over = {}, threading.Event()

    def listen(consumer: Consumer) -> None:
        while not over.is_set():
            if (message := consumer.poll(0.1)) and not message.error():
                heard.setdefault(json.loads(message.value())["data"]["job"], time.time())

    with closing(Consumer({"bootstrap.servers": site.kafka, "group.id": site.prefix})) as consumer:
        consumer.assign([TopicPartition(f"{site.prefix}.alerts.crash_loop", 0, 0)])
        (thread := threading.Thread(target=listen, args=[consumer])).start()
        try:
            yield heard
        finally:
            over.set()
            thread.join()


def main(
    rate: Annotated[int, typer.Option(help="Records a second.")] = 25_000,
    seconds: Annotated[float, typer.Option(help="How long to measure.")] = 60,
    warm_up: Annotated[float, typer.Option(help="Seconds of load before that.")] = 15,
    tasks: Annotated[int, typer.Option(help="Live tasks.")] = 200_000,
    probes: Annotated[int, typer.Option(help="Probes a second.")] = 20,
    lateness: Annotated[float, typer.Option(help="Intake's allowance, in seconds.")] = 1.0,
    partitions: Annotated[int, typer.Option(help="The cluster's partitions.")] = 4,
) -> None:
    """Time crash-loop alerts while intake and one worker take a steady stream of JSON records."""
    with rig.scratch_site() as site:
        site.run("db", "migrate")
        with (
            site.running("worker") as worker,
            site.running("intake", "--lateness", lateness, partitions=partitions) as intake,
        ):
            rig.replay(site, rig.warm_up_trace(), "warm-up", [worker])
            rig.await_log(intake, "Reading")
            pids = {"intake": intake.pid, "worker": worker.pid}
            with subscribed(site) as heard:
                before = {name: rig.cpu_s(pid) for name, pid in pids.items()} | rig.servers_cpu_s(site)
                sent, behind_s, sent_s = send(site, rate, tasks, warm_up + seconds, probes)
                ended_s, load = time.time(), rig.load()
                used = rig.since(before, {name: rig.cpu_s(pid) for name, pid in pids.items()} | rig.servers_cpu_s(site))
                rig.await_stored(site, "default", sent, [worker, intake])
                stored_s = time.time() - ended_s
                while sent_s.keys() - heard.keys() and time.time() < ended_s + stored_s + LAST_ALERTS_S:
                    time.sleep(0.1)
            worker.kill()
        late = site.value("select late from intake_counts where cluster = 'default'")
    whole_s = warm_up + seconds
    print(f"Sent {sent / whole_s:,.0f} records a second for {whole_s:.0f} s, at worst {1000 * behind_s:.0f} ms behind.")
    print(f"All {sent:,} were stored {stored_s:.1f} s after the last was sent; {late:,} were late.")
    print(f"Cores used: {', '.join(f'{name} {cpu_s / whole_s:.2f}' for name, cpu_s in used.items())}. {load}")
    if missing := sent_s.keys() - heard.keys():
        raise SystemExit(f"{len(missing)} of {len(sent_s)} probes raised no alert.")
    beyond_ms = [1000 * (heard[name] - at_s - lateness) for name, at_s in sent_s.items() if at_s > ended_s - seconds]
    parts = {"All": beyond_ms, **dict(zip(("First half", "Second half"), np.array_split(beyond_ms, 2), strict=True))}
    rows = [
        [name, str(len(ms)), *(f"{x:,.0f}" for x in np.percentile(ms, [50, 90, 99, 100]))] for name, ms in parts.items()
    ]
    rig.print_table([f"ms beyond the allowance of {lateness:g} s", "Probes", "Median", "p90", "p99", "Worst"], rows)


if __name__ == "__main__":
    rig.run(main)
