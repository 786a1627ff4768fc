"""A live cluster for the fault harness: seeded JSON records, sent one by one to random partitions."""

import json
import random
import threading
from itertools import count, islice

from records.broker import Broker
from records.sender import Sender

BEGINS_S = 1_700_000_000
EVERY_S = 0.3


def records(seed):
    """Yields for ever, with rising times. Job 0 always fails, so there are alerts."""
    chance, running = random.Random(seed), set()
    for time in count(BEGINS_S, 7):
        job, task = key = chance.randrange(4), chance.randrange(5)
        record = {"kind": "task", "time": time, "job": job, "task": task, "machine": "m", "owner": f"user{job}"}
        if key not in running:
            running.add(key)
            yield record | {"type": "schedule", "cpu_request": 2, "memory_limit": 4e9}
        elif chance.random() < 0.5:
            yield record | {"kind": "usage", "start": time - 60, "cpu_avg": chance.random(), "memory_avg": 1e9}
        else:
            running.remove(key)
            yield record | {"type": "finish" if job else "fail"}


class Feed(threading.Thread):
    def __init__(self, site, seed):
        super().__init__(daemon=True)
        self.broker, self.seed, self.sent = Broker.parse(site.kafka, site.prefix), seed, 0
        self.enough = threading.Event()

    def run(self):
        sender = Sender(self.broker)
        for record in records(self.seed):
            for _ in range(1 + (self.sent % 10 == 0)):  # a producer in doubt sends again
                sender.send(self.broker.topics.records, json.dumps(record | {"cluster": "live"}), key=str(self.sent))
            sender.flush()
            self.sent += 1
            if self.enough.wait(EVERY_S):
                return

    def repeat_into(self, cluster):
        """Sends the same records in the same way, but all at once and through one partition."""
        sender = Sender(self.broker)
        for number, record in enumerate(islice(records(self.seed), self.sent)):
            for _ in range(1 + (number % 10 == 0)):
                sender.send(self.broker.topics.records, json.dumps(record | {"cluster": cluster}), partition=0)
        sender.flush()
