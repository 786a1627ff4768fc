"""Writes a pod as the kubelet would: `pod.start().exit(1).back_off()`, and then `pod.manifest`."""

import time
import uuid
from datetime import UTC, datetime

MIB = 1 << 20
RESOURCES = {"requests": {"cpu": "250m", "memory": "256Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}}


def stamp(time_s):
    return datetime.fromtimestamp(int(time_s), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def container(name="app", **fields):
    return {"name": name, "image": "registry.test:5000/shop/app:1.2", "resources": RESOURCES, **fields}


class Pod:
    """`changed` is called with it after each step. A step is about the first container, unless it names another."""

    def __init__(self, name, namespace="shop", clock=time.time, changed=lambda pod: None, labels=None, **spec):
        self.clock, self.changed, self.name, self.namespace = clock, changed, name, namespace
        self.metadata = {"name": name, "namespace": namespace, "uid": str(uuid.uuid4()), "labels": labels or {}}
        self.metadata["creationTimestamp"] = stamp(clock())
        self.spec = {"containers": [container()], "nodeName": "node-1", "restartPolicy": "Always"} | spec
        self.status = {"phase": "Pending"}

    @property
    def manifest(self):
        return {"apiVersion": "v1", "kind": "Pod", "metadata": self.metadata, "spec": self.spec, "status": self.status}

    def of(self, name=None):
        """Returns a container's status."""
        name = name or self.spec["containers"][0]["name"]
        is_init = any(init["name"] == name for init in self.spec.get("initContainers", ()))
        statuses = self.status.setdefault("initContainerStatuses" if is_init else "containerStatuses", [])
        if not any(status["name"] == name for status in statuses):
            statuses.append(
                {"name": name, "restartCount": 0, "state": {}, "image": "app", "imageID": "", "ready": False}
            )
        return next(status for status in statuses if status["name"] == name)

    def start(self, name=None):
        status = self._retire(name)
        status["restartCount"] += "containerID" in status
        status |= {"containerID": f"containerd://{uuid.uuid4().hex}", "state": {"running": {"startedAt": self._now()}}}
        return self.update(phase="Running")

    def exit(self, code, reason=None, name=None, **pod_status):
        status = self.of(name)
        end = {"exitCode": code, "reason": reason or ("Error" if code else "Completed"), "finishedAt": self._now()}
        status["state"] = {"terminated": end | status["state"]["running"] | {"containerID": status["containerID"]}}
        return self.update(**pod_status)

    def wait(self, reason, name=None):
        self._retire(name)["state"] = {"waiting": {"reason": reason}}
        return self.update()

    def back_off(self, name=None):
        return self.wait("CrashLoopBackOff", name)

    def lose(self, name=None, **pod_status):
        """The kubelet cannot find the container."""
        self.of(name)["state"] = {"terminated": {"reason": "ContainerStatusUnknown", "exitCode": 137}}
        return self.update(**pod_status)

    def condition(self, kind, status, reason):
        condition = {"type": kind, "status": status, "reason": reason, "lastTransitionTime": self._now()}
        return self.update(conditions=[condition])

    def terminate(self, disruption=None):
        """Someone has asked for it to be deleted."""
        if disruption:
            self.condition("DisruptionTarget", "True", disruption)
        self.metadata |= {"deletionTimestamp": stamp(self.clock() + 30), "deletionGracePeriodSeconds": 30}
        return self.update()

    def update(self, **pod_status):
        self.status |= pod_status
        self.changed(self)
        return self

    def sample(self, memory, taken_s=None):
        """Returns what the metrics server would say of it."""
        usage = {"cpu": "120000000n", "memory": f"{int(memory) >> 10}Ki"}
        return {
            "metadata": {"name": self.name, "namespace": self.namespace},
            "timestamp": stamp(taken_s or self.clock()),
            "window": "15s",
            "containers": [{"name": each["name"], "usage": usage} for each in self.spec["containers"]],
        }

    def _retire(self, name):
        status = self.of(name)
        if "terminated" in status["state"]:
            status["lastState"] = status["state"]
        return status

    def _now(self):
        return stamp(self.clock())
