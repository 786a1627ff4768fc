"""Samples of metrics.k8s.io as usage windows."""

from collections.abc import Iterable, Iterator, Mapping

from records.public import Usage
from replay.collectors.kubernetes.objects import PodMetrics, amount
from replay.collectors.kubernetes.pods import Known

WINDOW_S = 60


class Windows:
    """A window ends when its sample is read, which is when it becomes known. `since_s` is where earlier ones ended."""

    def __init__(self, cluster: str, pods: Mapping[str, Known], since_s: float) -> None:
        self._cluster, self._pods, self._first = cluster, pods, (since_s, since_s)
        self._latest: dict[str, tuple[float, float]] = {}
        """For each pod, when its latest sample was taken, and when that window ended."""

    def measure(self, samples: Iterable[PodMetrics], now_s: float) -> Iterator[Usage]:
        """Yields a window for each running container whose sample is new, and of its present run."""
        if len(self._latest) > 2 * len(self._pods):
            self._latest = {key: latest for key, latest in self._latest.items() if key in self._pods}
        for sample in samples:
            key, taken_s = sample.metadata.key, sample.timestamp.timestamp()
            last_taken_s, last_end_s = self._latest.get(key, self._first)
            if not (known := self._pods.get(key)) or taken_s <= last_taken_s:
                continue
            self._latest[key] = taken_s, now_s
            # Polls are a second early or late, which must leave neither gaps nor overlaps.
            start_s = last_end_s if now_s - last_end_s < 1.5 * WINDOW_S else now_s - WINDOW_S
            for container in sample.containers or ():
                task = known.tasks.get(container.name)
                if task and task.running and taken_s >= (task.started_s or 0) and max(start_s, task.said_s) < now_s:
                    yield Usage(
                        cluster=self._cluster,
                        start=max(start_s, task.said_s),
                        time=now_s,
                        job=known.workload.job,
                        task=f"{known.name}/{container.name}",
                        owner=known.workload.namespace,
                        machine=known.node,
                        cpu_avg=amount(container.usage.get("cpu")),
                        memory_avg=amount(container.usage.get("memory")),
                    )
