"""The few fields that are read of Kubernetes' objects. All else, such as a pod's environment, is never decoded."""

from datetime import datetime
from functools import lru_cache

from kubernetes.utils.quantity import parse_quantity
from msgspec import Struct, field

from records.public import EARLIEST_S

WORKLOAD_KINDS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob")


class Part(Struct, rename="camel", frozen=True, gc=False):
    pass


class Owner(Part, frozen=True):
    kind: str
    name: str
    uid: str = ""
    controller: bool = False


class Metadata(Part, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int = 0
    labels: dict[str, str] = field(default_factory=dict)
    owner_references: tuple[Owner, ...] = ()

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def controller(self) -> Owner | None:
        """The mark is optional, so an owner that is a workload counts without it."""
        owners = [owner for owner in self.owner_references if owner.controller or owner.kind in WORKLOAD_KINDS]
        return max(owners, key=lambda owner: owner.controller, default=None)


class Object(Part, frozen=True):
    metadata: Metadata


class Resources(Part, frozen=True):
    requests: dict[str, str] = field(default_factory=dict)
    limits: dict[str, str] = field(default_factory=dict)


class Container(Part, frozen=True):
    name: str
    image: str = ""
    restart_policy: str = ""
    resources: Resources = Resources()


class PodSpec(Part, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    node_name: str | None = None
    priority: int = 0
    restart_policy: str = "Always"
    resources: Resources = Resources()


class Phase(Part, frozen=True):
    """A container's time of waiting, of running, or a run that has terminated."""

    reason: str = ""
    exit_code: int | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    container_id: str = field(default="", name="containerID")


class ContainerState(Part, frozen=True):
    waiting: Phase | None = None
    running: Phase | None = None
    terminated: Phase | None = None


class ContainerStatus(Part, frozen=True):
    name: str
    restart_count: int = 0
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()
    container_id: str = field(default="", name="containerID")
    resources: Resources | None = None


class Condition(Part, frozen=True):
    type: str
    status: str
    reason: str = ""
    last_transition_time: datetime | None = None


class Conditioned(Part, frozen=True):
    conditions: tuple[Condition, ...] = ()

    def condition(self, name: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == name), None)


class PodStatus(Conditioned, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    qos_class: str = ""
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()

    @property
    def terminal(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


class Pod(Object, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()


class NodeStatus(Conditioned, frozen=True):
    capacity: dict[str, str] = field(default_factory=dict)


class Node(Object, frozen=True):
    status: NodeStatus = NodeStatus()


class ContainerMetrics(Part, frozen=True):
    name: str
    usage: dict[str, str]


class PodMetrics(Object, frozen=True):
    timestamp: datetime
    containers: tuple[ContainerMetrics, ...] | None = None


def seconds(stamp: datetime | None) -> float | None:
    """Runtimes write the year 1 or 1970 for a time that they do not know."""
    return time_s if stamp and (time_s := stamp.timestamp()) >= EARLIEST_S else None


@lru_cache(maxsize=4096)
def amount(quantity: str | None) -> float | None:
    """Turns `250m` into cores, and `1Gi` into bytes. The API allows more than a record does."""
    return None if quantity is None else min(max(float(parse_quantity(quantity)), 0), 1e18)
