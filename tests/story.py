"""Scripts what happens in a cluster: `story.start("0").use(memory=0.9).fail()`, and then asserts on rows."""

from dataclasses import fields

import pyarrow as pa

from foreshock.offline import Replay
from records.codes import EventType, Kind
from records.policy import Policy
from records.results import Results
from records.schema import DAY_US, RECORD, SECOND_US

EPOCH_US = 20_000 * DAY_US


class Story:
    """Records in the order in which they are told. What is said of a task is about the one last named."""

    def __init__(self):
        self.rows = []
        self.now_us = EPOCH_US
        self._named = {"job": "web", "task": "0", "machine": "m1", "owner": "ana"}

    def wait(self, seconds=0, minutes=0, hours=0):
        self.now_us += round((seconds + 60 * minutes + 3600 * hours) * SECOND_US)
        return self

    def about(self, task=None, **named):
        """Names the `task`, `job`, `machine` or `owner` that the next records are about."""
        self._named |= named | ({} if task is None else {"task": str(task)})
        return self

    def event(self, event_type, task=None, **fields):
        self.about(task, **{name: fields.pop(name) for name in self._named if name in fields})
        self.rows.append({"kind": Kind.TASK, "time_us": self.now_us, "type": event_type, **self._named, **fields})
        return self

    def start(self, task=None, **fields):
        return self.event(EventType.SCHEDULE, task, **{"cpu_request": 2.0, "memory_request": 1.0, **fields})

    def fail(self, task=None, **fields):
        return self.event(EventType.FAIL, task, **fields)

    def finish(self, task=None, **fields):
        return self.event(EventType.FINISH, task, **fields)

    def crash(self, times, task=None, seconds=20, **fields):
        """Starts and fails so many times."""
        for _ in range(times):
            self.start(task).wait(seconds).fail(**fields).wait(1)
        return self

    def job(self, event_type, job=None, **fields):
        self.about(job=job or self._named["job"])
        named = {name: self._named[name] for name in ("job", "owner")}
        self.rows.append({"kind": Kind.JOB, "time_us": self.now_us, "type": event_type, **named, **fields})
        return self

    def use(self, memory=0.5, cpu=1.0, seconds=300, **fields):
        """Lets the time of one window pass, and tells of it."""
        return self.wait(seconds).used(memory, cpu, seconds, **fields)

    def used(self, memory=0.5, cpu=1.0, seconds=300, **fields):
        """Tells of a window that ends now."""
        times = {"start_us": self.now_us - seconds * SECOND_US, "time_us": self.now_us}
        usage = {"cpu_avg": cpu, "cpu_peak": cpu, "memory_avg": memory, "memory_peak": memory}
        self.rows.append({"kind": Kind.USAGE, **times, **self._named, **usage, **fields})
        return self

    def table(self):
        """Returns the records, without `seq` and `family`. A record's `seq` will be its place in `rows`."""
        told = {name for row in self.rows for name in row}
        return pa.Table.from_pylist(self.rows, pa.schema([field for field in RECORD if field.name in told]))

    def play(self, model=None, policy=None):
        """Returns the step's results for the whole story, up to its present time."""
        self.replay = Replay(model, policy or Policy())
        return merged([*self.replay.run([self.table()]), self.replay.tick(self.now_us)])


def merged(results):
    """Joins the results of several steps into one."""
    names = [field.name for field in fields(Results) if field.name != "alerts"]
    parts = {name: [getattr(result, name) for result in results] for name in names}
    tables = {name: pa.concat_tables(parts[name], promote_options="default") for name in names}
    return Results(**tables, alerts=[change for result in results for change in result.alerts])
