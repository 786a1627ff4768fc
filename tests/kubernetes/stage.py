"""The collector's mapping with a clock of its own, and its records through intake's ordering and the step."""

import json

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foreshock.offline import Replay
from records.codes import Kind
from records.public import JobEvent, TaskEvent
from records.schema import RECORD, SECOND_US
from replay.collectors.kubernetes import objects
from replay.collectors.kubernetes.draft import Draft
from replay.collectors.kubernetes.owners import Workload
from replay.collectors.kubernetes.pods import Pods
from replay.collectors.kubernetes.usage import Windows
from replay.intake.decoding import decode
from replay.intake.instants import Sorter
from tests.kubernetes.kubelet import Pod

BEGINNING_S = 1_700_000_000
ENDS = ("finish", "fail", "evict", "kill", "lost")


class Stage:
    """Pods that are made here are seen at each change, while `watching`."""

    def __init__(self, now_s=BEGINNING_S, labels=()):
        self.now_s, self.since_s, self.labels, self.watching = now_s, now_s, labels, True
        self.memory, self.records, self.existing = {}, [], {}
        self.restart()

    def restart(self):
        self.draft = Draft("test")
        self.pods = Pods(self.draft, json.loads(json.dumps(self.memory)), self.since_s, self.labels, 300)
        self.windows = Windows("test", self.pods.known, 0)

    def begin(self):
        """The watching begins only now."""
        self.since_s, self.watching = self.now_s, True
        self.restart()
        self.relist()

    def pod(self, name, kind="Deployment", workload="web", **spec):
        pod = Pod(name, clock=lambda: self.now_s, changed=self.see, **spec)
        pod.workload = Workload(pod.namespace, kind, workload)
        self.existing[name] = pod
        return pod.update()

    def see(self, pod, change=None):
        if self.watching:
            self.pods.see(msgspec.convert(pod.manifest, objects.Pod), pod.workload, self.now_s, change)
            self.send()

    def delete(self, pod):
        del self.existing[pod.name]
        self.see(pod, "DELETED")

    def relist(self):
        listed = [(msgspec.convert(pod.manifest, objects.Pod), pod.workload) for pod in self.existing.values()]
        self.pods.see_all(listed, lambda namespace: True, self.now_s)
        self.send()

    def wait(self, seconds):
        self.now_s += seconds
        if self.watching:
            self.pods.review(self.now_s)
            self.send()
        return self

    def measure(self, *samples):
        self.records += self.windows.measure(msgspec.convert(samples, list[objects.PodMetrics]), self.now_s)

    def send(self):
        records, notes = self.draft.take()
        self.records += records
        self.memory = {key: value for key, value in (self.memory | notes).items() if value is not None}

    def events(self, *types, kind=TaskEvent):
        return [record for record in self.records if type(record) is kind and (not types or record.type in types)]

    def ends(self):
        return [(event.type, event.reason, event.exit_code) for event in self.events(*ENDS)]

    def job_events(self):
        return [event.type for event in self.events(kind=JobEvent)]

    def alerts(self, model=None):
        """Returns every change to an alert up to now."""
        records = decode([msgspec.json.encode(record) for record in self.records], self.now_s)
        assert not pc.any(pc.equal(records["kind"], Kind.REJECT)).as_py(), records["reason"]
        records = records.append_column("offset", records["row"])
        records = Sorter().sort(records.append_column("partition", pa.array(np.zeros(len(records), int))), 1)
        replay = Replay(model)
        results = [*replay.run([records.select([name for name in records.column_names if name in RECORD.names])])]
        return [change for result in [*results, replay.tick(self.now_s * SECOND_US)] for change in result.alerts]
