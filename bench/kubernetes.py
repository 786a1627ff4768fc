"""The Kubernetes collector: python -m bench.kubernetes latency | load [PODS]

`latency` uses a real API server. `load` uses a stand-in, because a real one would take the machine for itself.
"""

import itertools
import json
import os
import queue
import random
import statistics
import sys
import threading
import time
from contextlib import closing

from confluent_kafka import Consumer, TopicPartition

from bench.rig import cpu_s, memory_mib, scratch_site
from tests.kubernetes.kubelet import MIB, Pod, container
from tests.kubernetes.rig import control_plane
from tests.kubernetes.standin import METRICS, serving, write_kubeconfig
from tests.sites import Site, until

LOOPS = 15
CHANGES_A_SECOND = 100
MEASURED_S = 120
BULK = {"managedFields": [{"fieldsV1": {f"f:field-{number}": {".": {}, "f:name": {}} for number in range(120)}}]}
"""Brings a pod to the 6 KB that a real one has."""


def latency(site: Site) -> None:
    """From before the third failure is written to the API server, until a consumer has the alert."""
    (folder := site.home / "control-plane").mkdir(parents=True)
    with control_plane(folder) as rig, site.running("watch", "kubernetes", "--kubeconfig", rig.kubeconfig) as watch:
        namespace, waits_s = rig.namespace(), []
        until(lambda: "Pods in" in watch.log.read_text(), "the collector")
        topic = f"{site.prefix}.alerts.crash_loop"
        with closing(Consumer({"bootstrap.servers": site.kafka, "group.id": "b", "fetch.wait.max.ms": 10})) as alerts:
            partitions = alerts.list_topics(topic, timeout=30).topics[topic].partitions
            alerts.assign([TopicPartition(topic, partition, 0) for partition in partitions])
            for number in range(1 + LOOPS):
                pod = rig.pod(namespace, f"web-{number}").start().exit(1).start().exit(1).back_off().start()
                time.sleep(random.uniform(0.2, 2))
                failed_s = time.monotonic()
                pod.exit(1)
                assert json.loads(alerts.poll(300).value())["subject"].endswith(pod.name)
                waits_s.append(time.monotonic() - failed_s)
        assert "Trying again" not in watch.log.read_text()
    waits_s = waits_s[1:]  # the first also waits for the worker to start
    print(f"{LOOPS} crash loops: median {statistics.median(waits_s):.2f} s, longest {max(waits_s):.2f} s")


class Cluster:
    """Ten pods to a Deployment and a hundred to a node. Of its churn, half is restarts and half is replaced pods."""

    def __init__(self, count: int) -> None:
        self._versions, self._changes = itertools.count(1), queue.Queue[bytes]()
        self._pods = [self._new(place, 0).start() for place in range(count)]
        self._listed = [json.dumps(pod.manifest).encode() for pod in self._pods]
        self._owners = {pod.metadata["ownerReferences"][0]["uid"] for pod in self._pods}

    def answer(self, path: str, query: dict[str, str]) -> tuple[int, object]:
        if "watch" in query:
            return 200, self._watch(int(query.get("timeoutSeconds", 0)), path.endswith("pods"))
        if path.startswith(METRICS):
            return 200, {"items": [pod.sample(random.uniform(100, 200) * MIB) for pod in self._pods]}
        if path.endswith("replicasets"):
            owned = ({"uid": uid, "ownerReferences": [_owner("Deployment", uid)]} for uid in self._owners)
            return 200, {"items": [{"metadata": metadata} for metadata in owned]}
        listed, first = self._listed if path.endswith("pods") else [], int(query.get("continue", 0))
        last = first + int(query["limit"])
        position = json.dumps({"resourceVersion": "1", "continue": str(last) if last < len(listed) else ""})
        return 200, b'{"metadata": %b, "items": [%b]}' % (position.encode(), b",".join(listed[first:last]))

    def churn(self, over: threading.Event) -> None:
        began_s = time.monotonic()
        for turn in itertools.count(1):
            place = random.randrange(len(self._pods))
            old = self._pods[place]
            old.changed = self._changed
            old.exit(1).back_off().start().exit(1).back_off().start()
            self._changed(old.terminate().exit(143, phase="Failed"), "DELETED")
            new = self._pods[place] = self._new(place, turn)
            new.changed = self._changed
            new.update().wait("ContainerCreating").start()
            if over.wait(began_s + 12 * turn / CHANGES_A_SECOND - time.monotonic()):
                return

    def _new(self, place: int, turn: int) -> Pod:
        containers = [container(), container("proxy")] if place % 2 else [container()]
        pod = Pod(f"web-{place}-{turn}", f"team-{place // 200}", containers=containers, nodeName=f"node-{place % 200}")
        pod.metadata |= {"ownerReferences": [_owner("ReplicaSet", f"web-{place // 10}")], **BULK}
        return pod.start("proxy") if place % 2 else pod

    def _changed(self, pod: Pod, change: str = "MODIFIED") -> None:
        pod.metadata["resourceVersion"] = str(next(self._versions))
        self._changes.put(json.dumps({"type": change, "object": pod.manifest}).encode() + b"\n")

    def _watch(self, for_s: int, of_pods: bool) -> object:
        until_s = time.monotonic() + for_s
        while time.monotonic() < until_s:
            if of_pods and not self._changes.empty():
                yield self._changes.get()
            else:
                time.sleep(0.02)


def _owner(kind: str, name: str) -> dict[str, object]:
    return {"kind": kind, "name": name, "uid": name, "controller": True}


def load(site: Site, pods: str = "20000") -> None:
    cluster, over = Cluster(int(pods)), threading.Event()
    site.home.mkdir(parents=True, exist_ok=True)
    with serving(cluster.answer) as port:
        kubeconfig = write_kubeconfig(site.home / "kubeconfig", f"http://127.0.0.1:{port}", "any")
        with site.running("watch", "kubernetes", "--alone", "--kubeconfig", kubeconfig) as collector:
            until(lambda: "Pods in" in collector.log.read_text(), "the list")
            until(lambda: site.value("select count(*) from foreshock_data.notes where key = 'own/measured'"), "usage")
            starting_s = cpu_s(collector.pid)
            threading.Thread(target=cluster.churn, args=[over], daemon=True).start()
            time.sleep(MEASURED_S)
            cores = (cpu_s(collector.pid) - starting_s) / MEASURED_S
            over.set()
            print(f"{int(pods):,} pods, {CHANGES_A_SECOND} changes a second: {cores:.3f} cores for {MEASURED_S} s")
            print(f"{starting_s:.1f} s of CPU to start, {memory_mib(collector.pid, 'VmHWM'):.0f} MiB at the peak")
            assert "WARNING" not in collector.log.read_text(), collector.log.read_text()


if __name__ == "__main__":
    with scratch_site() as scratch:
        {"latency": latency, "load": load}[sys.argv[1]](scratch, *sys.argv[2:])
    print(f"Load average: {os.getloadavg()[0]:.1f}")
