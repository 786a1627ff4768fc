"""Nodes as machines. One that is not ready has left the cluster, until it is ready again."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from records.public import MachineEvent
from replay.collectors.kubernetes.draft import Draft, recall
from replay.collectors.kubernetes.objects import Node, amount


class Machine(NamedTuple):
    platform: str | None
    cpu_capacity: float | None
    memory_capacity: float | None


class Nodes:
    def __init__(self, draft: Draft, memory: Mapping[str, Any]) -> None:
        self._draft, self._known = draft, recall(memory, "node", Machine)
        self._said_s = 0.0

    def see(self, node: Node, now_s: float, deleted: bool = False) -> None:
        labels, capacity, ready = node.metadata.labels, node.status.capacity, node.status.condition("Ready")
        platform = labels.get("node.kubernetes.io/instance-type") or labels.get("kubernetes.io/arch")
        machine = Machine(platform, amount(capacity.get("cpu")), amount(capacity.get("memory")))
        self._change(node.metadata.name, None if deleted or (ready and ready.status != "True") else machine, now_s)

    def see_all(self, nodes: Iterable[Node], now_s: float) -> None:
        gone = set(self._known)
        for node in nodes:
            gone.discard(node.metadata.name)
            self.see(node, now_s)
        for name in sorted(gone):
            self._change(name, None, now_s)

    def _change(self, name: str, machine: Machine | None, now_s: float) -> None:
        if machine == (before := self._known.get(name)):
            return
        if machine:
            self._known[name] = machine
        else:
            del self._known[name]
        # A node that is heard of twice in one second must keep its order, but thousands may be listed at once.
        self._said_s = max(now_s, self._said_s + 1e-5)
        event_type = "remove" if not machine else "update" if before else "add"
        fields = machine._asdict() if machine else {}
        self._draft.note("node", name, machine)
        self._draft.records.append(
            MachineEvent(cluster=self._draft.cluster, time=self._said_s, machine=name, type=event_type, **fields)
        )
