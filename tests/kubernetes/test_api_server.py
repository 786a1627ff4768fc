"""The collector against a real API server, under the shipped role."""

import json
import logging
import signal
import threading
import time
from contextlib import contextmanager

import pytest
import yaml
from typer.testing import CliRunner

from foreshock import settings
from foreshock.cli import app
from records.errors import ForeshockError
from records.public import MachineEvent, TaskEvent, Usage
from replay.collectors.kubernetes import api, feeds, owners
from replay.collectors.kubernetes.collector import Collector, Scope, check
from tests.kubernetes.kubelet import MIB, container
from tests.kubernetes.rig import MANIFESTS, control_plane, reference
from tests.kubernetes.standin import serving, write_kubeconfig
from tests.sites import until


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as running:
        yield running


class Notepad:
    """Takes the place of the outlet."""

    cluster = "test"

    def __init__(self):
        self.records, self.beats, self.notes = [], [], {}

    def send(self, records, remember=None):
        self.notes = {key: value for key, value in (self.notes | (remember or {})).items() if value is not None}
        self.records += records

    def beat(self, time_s):
        self.beats.append(time_s)

    def of(self, kind):
        return [record for record in self.records if type(record) is kind]

    def told(self):
        return [(event.task, event.type, event.reason) for event in self.of(TaskEvent) if event.type != "submit"]

    @contextmanager
    def collecting(self, kubeconfig, scope, meanwhile=lambda: None):
        """Yields once it is up to date."""
        self.memory, self.beats = json.loads(json.dumps(self.notes)), []
        collector = Collector(api.connect(kubeconfig, None), scope, self)
        (thread := threading.Thread(target=collector.run)).start()
        try:
            meanwhile()
            until(lambda: self.beats, "a heartbeat", 60)
            yield
        finally:
            collector.stop()
            thread.join()


@pytest.fixture
def notepad(monkeypatch):
    monkeypatch.setattr(feeds, "PULSE_S", 0.2)
    monkeypatch.setattr(feeds, "LONGEST_PAUSE_S", 0.5)
    return Notepad()


def create(rig, namespace, group, kind, name, spec, owner=None):
    metadata = {"name": name, "ownerReferences": [reference(owner)] if owner else []}
    path = f"/apis/{group}/v1/namespaces/{namespace}/{kind.lower()}s"
    return rig.call("POST", path, {"metadata": metadata, "spec": spec})


def test_the_role_only_reads_and_the_manifests_hold_no_secret(rig):
    allowed = rig.call("GET", "/apis/rbac.authorization.k8s.io/v1/clusterroles/foreshock-collector")["rules"]
    assert {verb for rule in allowed for verb in rule["verbs"]} == {"get", "list", "watch"}
    assert {name for rule in allowed for name in rule["resources"]} == {"pods", "nodes", "replicasets", "jobs"}
    objects = list(yaml.safe_load_all(rig.kubectl("kustomize", MANIFESTS)))
    assert "Secret" not in {each["kind"] for each in objects}
    pods = {
        each["metadata"]["name"]: each["spec"]["template"]["spec"]
        for each in objects
        if "template" in each.get("spec", ())
    }
    assert set(pods) == {"collector", "intake", "worker", "notify", "console", "kafka", "postgres"}
    assert [name for name, pod in pods.items() if pod.get("automountServiceAccountToken", True)] == ["collector"]
    for name in ("collector", "intake", "worker", "notify", "console"):
        [main] = pods[name]["containers"]
        assert main["image"].startswith("registry.example/")
        assert main["envFrom"][0]["configMapRef"]["name"].startswith("settings-")
        assert all("secretKeyRef" in variable["valueFrom"] for variable in main["env"])


def test_the_manifests_use_commands_and_settings_that_exist(rig, monkeypatch):
    objects = json.loads(rig.kubectl("get", "deployments,configmaps", "-n", "foreshock", "-o", "json"))["items"]
    [variables] = [each["data"] for each in objects if each["metadata"]["name"].startswith("settings-")]
    monkeypatch.setattr("foreshock.terminal.start_logging", lambda: None)  # it would take over the tests' logs
    for deployment in (each for each in objects if each["kind"] == "Deployment"):
        [main] = deployment["spec"]["template"]["spec"]["containers"]
        assert CliRunner().invoke(app, [*main["args"], "--help"]).exit_code == 0
        variables |= {variable["name"]: "http://127.0.0.1/from-the-secret" for variable in main["env"]}
        served_at = "CONSOLE" if main["args"] == ["console"] else "PROBE"
        assert variables[f"FORESHOCK_{served_at}_ADDRESS"] == f"0.0.0.0:{main['ports'][0]['containerPort']}"
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    named = {name.removeprefix("FORESHOCK_").lower() for name in variables} - {"pgpassword"}
    assert named <= settings.load().model_fields_set


@pytest.mark.parametrize("most_lookups", [0, 20])
def test_pages_owners_and_filters(rig, notepad, monkeypatch, most_lookups):
    monkeypatch.setattr(api, "PAGE_OBJECTS", 2)
    monkeypatch.setattr(owners, "MOST_LOOKUPS", most_lookups)
    one, other, unwatched, wanted = rig.namespace(), rig.namespace(), rig.namespace(), {"team": "a"}
    job = {"template": {"spec": {"containers": [container()], "restartPolicy": "Never"}}}
    cron = create(rig, one, "batch", "CronJob", "night", {"schedule": "0 0 * * *", "jobTemplate": {"spec": job}})
    for number in range(3):
        rig.pod(one, f"night-{number}", create(rig, one, "batch", "Job", f"n{number}", job, cron), labels=wanted)
    rig.pod(one, "once-0", create(rig, one, "batch", "Job", "once", job), labels=wanted)
    gone = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "web-5d4f", "uid": "gone"}}
    rig.pod(one, "web-5d4f-x", gone, labels=wanted | {"pod-template-hash": "5d4f"})
    rig.pod(other, "solo", labels=wanted)
    rig.pod(other, "of-another-team", labels={"team": "b"})
    rig.pod(unwatched, "elsewhere", labels=wanted)
    with notepad.collecting(rig.kubeconfig, Scope((one, other), "team=a")):
        pass
    assert sorted(event.job for event in notepad.of(TaskEvent)) == sorted(
        [*[f"{one}/cronjob/night"] * 3, f"{one}/job/once", f"{one}/deployment/web", f"{other}/pod/solo"]
    )
    with notepad.collecting(rig.kubeconfig, Scope((one,), "team=a")):
        assert notepad.told() == [("solo/app", "kill", "Gone")]


def test_deletion_and_eviction_as_the_server_writes_them(rig, notepad):
    namespace = rig.namespace()
    with notepad.collecting(rig.kubeconfig, Scope((namespace,))):
        rolled, drained, pressed = (rig.pod(namespace, name).start() for name in ("rolled", "drained", "pressed"))
        rig.delete(rolled, grace_s=30)
        rig.delete(rolled.exit(143, phase="Failed"))
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "drained"}}
        rig.call("POST", f"/api/v1/namespaces/{namespace}/pods/drained/eviction", eviction)
        drained.exit(137)
        pressed.update(phase="Failed", reason="Evicted", containerStatuses=None)
        rig.pod(namespace, "stuck").wait("ImagePullBackOff")
        until(lambda: len(notepad.told()) == 7, "the ends", 30)
    assert sorted(event for event in notepad.told() if event[1] != "schedule") == [
        ("drained/app", "evict", "EvictionByEvictionAPI"),
        ("pressed/app", "evict", "Evicted"),
        ("rolled/app", "kill", "Deleted"),
        ("stuck/app", "update_pending", "ImagePullBackOff"),
    ]


def test_a_restart_reads_on_and_an_expired_version_lists_afresh(rig, notepad, caplog):
    caplog.set_level(logging.INFO)
    scope = Scope((namespace := rig.namespace(),))
    lasting, going = rig.pod(namespace, "lasting").start(), rig.pod(namespace, "going").start()
    with notepad.collecting(rig.kubeconfig, scope):
        notepad.records.clear()
    rig.delete(rig.pod(namespace, "brief", restartPolicy="Never").start().exit(3, phase="Failed"))
    with notepad.collecting(rig.kubeconfig, scope):
        assert notepad.told() == [("brief/app", "schedule", None), ("brief/app", "fail", "Error")]
    assert "afresh" not in caplog.text
    notepad.records.clear()
    lasting.exit(1).start().exit(137, "OOMKilled").back_off()
    rig.delete(going)
    rig.server.kill()
    rig.server.wait()
    with notepad.collecting(rig.kubeconfig, scope, meanwhile=rig.start_server):
        assert "Cannot reach Kubernetes" in caplog.text
        assert "/pods. Listing them afresh" in caplog.text
    assert sorted(notepad.told(), key=lambda event: event[0]) == [
        ("going/app", "kill", "Gone"),
        ("lasting/app", "fail", "NotSeen: a later run ended with OOMKilled, exit code 137"),
        ("lasting/app", "schedule", None),
        ("lasting/app", "fail", "OOMKilled"),
    ]


def test_bookmarks_keep_the_version_of_a_quiet_namespace_fresh(rig, notepad, monkeypatch, caplog):
    monkeypatch.setattr(feeds, "WATCH_S", 4)  # the server sends one shortly before it ends a watch
    key = f"version//api/v1/namespaces/{(namespace := rig.namespace())}/pods"
    with notepad.collecting(rig.kubeconfig, Scope((namespace,))):
        first = notepad.notes[key]
        rig.pod(rig.namespace(), "elsewhere")
        until(lambda: notepad.notes[key] != first, "a bookmark", 30)
    assert "Trying again" not in caplog.text


def test_usage_and_nodes(rig, notepad):
    scope = Scope((namespace := rig.namespace(),))
    pod = rig.pod(namespace, "web").start()
    capacity = {"capacity": {"cpu": "7500m", "memory": "16Gi"}}
    rig.call("POST", "/api/v1/nodes", {"metadata": {"name": "node-1"}, "status": capacity})
    time.sleep(1.1)  # a window has a length
    with rig.metrics_server(lambda: [pod.sample(300 * MIB)]), notepad.collecting(rig.kubeconfig, scope):
        [window] = until(lambda: notepad.of(Usage), "usage", 30)
        rig.call(
            "PATCH", "/api/v1/nodes/node-1/status", {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
        )
        until(lambda: len(notepad.of(MachineEvent)) == 2, "the node's loss", 30)
    assert (window.task, window.machine, window.memory_avg, window.cpu_avg) == ("web/app", "node-1", 300 * MIB, 0.12)
    machines = [(event.type, event.cpu_capacity, event.memory_capacity) for event in notepad.of(MachineEvent)]
    assert machines == [("add", 7.5, 16 << 30), ("remove", None, None)]


def test_a_role_for_one_namespace_and_no_metrics_api_still_give_events(rig, notepad, caplog):
    namespace = rig.namespace()
    role = ["--clusterrole=foreshock-collector", f"--serviceaccount={namespace}:default"]
    rig.kubectl("create", "rolebinding", "foreshock", "-n", namespace, *role)
    kubeconfig = rig.account(namespace, "default")
    with pytest.raises(ForeshockError, match=r"403.*cannot list resource \"pods\".*name the namespaces"):
        check(api.connect(kubeconfig, None), Scope())
    with notepad.collecting(kubeconfig, Scope((namespace,))):
        rig.pod(namespace, "web").start()
        until(lambda: notepad.told() and "without nodes" in caplog.text and "metrics-server" in caplog.text, "it", 30)


def test_nodes_are_read_once_they_are_no_longer_forbidden(rig, notepad, monkeypatch, caplog):
    monkeypatch.setattr(feeds, "FORBIDDEN_FOR_S", 0.2)
    namespace = rig.namespace()
    role = ["--clusterrole=foreshock-collector", f"--serviceaccount={namespace}:default"]
    rig.kubectl("create", "rolebinding", "foreshock", "-n", namespace, *role)
    rig.call("POST", "/api/v1/nodes", {"metadata": {"name": namespace}})
    with notepad.collecting(rig.account(namespace, "default"), Scope((namespace,))):
        until(lambda: "without nodes" in caplog.text, "the refusal", 30)
        rig.kubectl("create", "clusterrolebinding", namespace, *role)
        until(lambda: namespace in [event.machine for event in notepad.of(MachineEvent)], "the node", 30)
    rig.call("DELETE", f"/api/v1/nodes/{namespace}")
    assert caplog.text.count("without nodes") == 1


def test_a_server_that_has_gone_back_in_time_is_listed_afresh(rig, monkeypatch):
    """After a restore of etcd, the version that the collector has reached lies in the server's future."""
    [pods], posted = Scope((rig.namespace(),)).collections(), []
    connected, stopping = api.connect(rig.kubeconfig, None), threading.Event()
    real_list, real_watch = connected.list, connected.watch

    def watch_until_the_restore(*_):
        connected.list, connected.watch = real_list, real_watch
        raise api.ApiError("The server is down.")

    def post(news):
        posted.append(type(news))
        if isinstance(news, feeds.Current):
            stopping.set()

    monkeypatch.setattr(feeds, "WATCH_S", 1)
    connected.list, connected.watch = lambda _: ([], "99999999"), watch_until_the_restore
    feeds.Feed(connected, post, stopping).follow(pods, None)
    assert posted.count(feeds.Listed) == 2


def test_no_heartbeat_while_etcd_is_frozen(rig, notepad):
    with notepad.collecting(rig.kubeconfig, Scope((rig.namespace(),))):
        rig.etcd.send_signal(signal.SIGSTOP)
        frozen_s = time.time()
        time.sleep(1.5)
        beats = list(notepad.beats)
        rig.etcd.send_signal(signal.SIGCONT)
        until(lambda: len(notepad.beats) > len(beats), "the next heartbeat", 30)
    assert max(beats) < frozen_s - 4.9


def test_throttling_is_waited_out_with_no_heartbeat(rig, notepad, tmp_path):
    """A relay refuses the first two watches, as the server's priority and fairness would."""
    pod, asked_s = rig.pod(rig.namespace(), "web").start(), []

    def relay(path, query):
        if "watch" not in query:
            return (404, {}) if "metrics" in path else (200, rig.call("GET", path))
        if path.endswith("/pods"):
            asked_s.append(time.monotonic())
            if len(asked_s) <= 2:
                assert not notepad.beats
                return 429, {"kind": "Status", "code": 429, "message": "Too many requests, please try again later."}
        return 200, iter(())

    with serving(relay) as port:
        kubeconfig = write_kubeconfig(tmp_path / "config", f"http://127.0.0.1:{port}", "any")
        with notepad.collecting(kubeconfig, Scope((pod.namespace,))):
            assert len(asked_s) > 2
    assert min(asked_s[1] - asked_s[0], asked_s[2] - asked_s[1]) >= 1
    assert notepad.told() == [("web/app", "schedule", None)]


def test_in_a_pod_it_uses_the_service_account(rig, monkeypatch, tmp_path):
    (token := tmp_path / "token").write_text(json.loads(rig.kubeconfig.read_text())["users"][0]["user"]["token"])
    monkeypatch.setattr("kubernetes.config.KUBE_CONFIG_DEFAULT_LOCATION", str(tmp_path / "none"))
    monkeypatch.setattr("kubernetes.config.incluster_config.SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr("kubernetes.config.incluster_config.SERVICE_CERT_FILENAME", str(rig.certificate))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", rig.url.rpartition(":")[2])
    check(connected := api.connect(None, None), Scope())
    assert (connected.name, f"https://{connected.address}") == ("kubernetes", rig.url)


def test_refusals_name_the_cause(rig):
    with pytest.raises(ForeshockError, match="does not accept the credentials") as refusal:
        check(api.connect(rig.kubeconfig_of("stranger", "s3cret"), None), Scope())
    assert "s3cret" not in str(refusal.value)
    with pytest.raises(ForeshockError, match=r"400.*unable to parse"):
        check(api.connect(rig.kubeconfig, None), Scope(selector="team in"))


def test_a_crash_loop_from_end_to_end_through_a_kill(rig, site):
    rig.start_controllers()
    namespace = rig.namespace()
    looping, steady = rig.deployment(namespace, "web", {"team": "checkout"}), rig.deployment(namespace, "steady")
    command = ["watch", "kubernetes", "--kubeconfig", rig.kubeconfig, "-n", namespace, "--alert-label", "team"]
    query = "select outcome, reason, exit_code from attempts where job = %s order by started_at"

    def runs(name, count):
        found = site.rows(query, f"{namespace}/deployment/{name}")
        return found if len(found) == count else None

    with site.running(*command, "--alone") as collector:
        until(lambda: "Pods in" in collector.log.read_text() or collector.poll(), "the collector")
        steady.start().exit(1).start()
        looping.start()
        until(lambda: "schedule" in [record.get("type") for record in site.messages("records")], "its records")
        collector.kill()
    looping.exit(137, "OOMKilled").start().exit(2).back_off()
    with site.running(*command, console_address="127.0.0.1:0", learn=False) as whole:
        until(lambda: whole.poll() or (runs("web", 2) or [[None]])[-1][0], "the runs that ended meanwhile")
        assert site.rows("select job from alerts where kind = 'crash_loop'") == []
        looping.start().exit(3).back_off()
        until(lambda: whole.poll() or "crash loop" in whole.log.read_text(), "the alert")
        [alert] = site.messages("alerts.crash_loop")
        rig.delete(looping.start())
        until(lambda: (runs("web", 4) or [[None]])[-1][0], "the deletion")
    assert (alert["subject"], alert["data"]["cluster"]) == (f"job/{namespace}/deployment/web", "rig")
    assert alert["data"]["labels"]["team"] == "checkout"
    failures = [("fail", "OOMKilled", 137), ("fail", "Error", 2), ("fail", "Error", 3)]
    assert runs("web", 4) == [*failures, ("kill", "Deleted", None)]
    assert runs("steady", 2) == [("fail", "Error", 1), (None, None, None)]
    assert site.rows("select job from alerts where kind = 'crash_loop'") == [(f"{namespace}/deployment/web",)]
    assert site.value("select count(*) from rejects") == 0
