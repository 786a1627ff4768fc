"""A real control plane on loopback, with the shipped manifests applied. It has no kubelet: tests write statuses."""

import secrets
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import urllib3

from foreshock.services.cache import fetch_once, install_conda, user_cache
from foreshock.services.child import child_process
from foreshock.services.ports import claim_port
from tests.kubernetes.kubelet import Pod, container
from tests.kubernetes.standin import METRICS, serving, write_kubeconfig
from tests.sites import until

VERSION = "1.34.3"
PACKAGES = [f"kubernetes-server=={VERSION}", f"kubernetes-client=={VERSION}", "etcd==3.4.16"]
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
MANIFESTS = Path(__file__).parents[2] / "deploy" / "kubernetes"


def find_programs():
    if all(map(shutil.which, PROGRAMS)):
        return {name: shutil.which(name) for name in PROGRAMS}
    title = f"Kubernetes {VERSION}"
    folder = fetch_once(title, user_cache() / f"kubernetes-{VERSION}", lambda to: install_conda(title, PACKAGES, to))
    return {name: folder / "bin" / name for name in PROGRAMS}


class Rig:
    """Its own requests are an administrator's. `kubeconfig` has only the shipped role."""

    def __init__(self, folder, stack):
        self.folder, self._stack, self._programs = folder, stack, find_programs()
        etcd, peer, port = (claim_port(folder / f"{name}-port") for name in ("etcd", "peer", "api"))
        self.url, self._token = f"https://127.0.0.1:{port}", secrets.token_hex(16)
        self.certificate, self._key = folder / "certs" / "apiserver.crt", folder / "certs" / "apiserver.key"
        (folder / "tokens").write_text(f"{self._token},admin,admin,system:masters\n")
        signing_key = folder / "accounts.key"
        subprocess.run(["openssl", "genrsa", "-out", signing_key, "2048"], check=True, capture_output=True)
        etcd_url, peer_url = f"http://127.0.0.1:{etcd}", f"http://127.0.0.1:{peer}"
        self.etcd = self._start(
            "etcd",
            f"--data-dir={folder / 'etcd'} --listen-client-urls={etcd_url} --advertise-client-urls={etcd_url}",
            f"--listen-peer-urls={peer_url} --initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
        )
        self._options = (
            f"--etcd-servers={etcd_url} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}",
            f"--endpoint-reconciler-type=none --cert-dir={folder / 'certs'} --token-auth-file={folder / 'tokens'}",
            f"--authorization-mode=RBAC --service-account-issuer={self.url} --service-cluster-ip-range=10.0.0.0/24",
            f"--service-account-key-file={signing_key} --service-account-signing-key-file={signing_key}",
        )
        self._http = urllib3.PoolManager(ca_certs=str(self.certificate), retries=False, timeout=60)
        self.start_server()
        self.admin = self.kubeconfig_of("admin", self._token)
        self.kubectl("apply", "--warnings-as-errors", "-k", MANIFESTS)
        self.kubeconfig = self.account("foreshock", "collector")

    def start_server(self):
        """A server that has just started has no changes from before that."""
        self.server = self._start("kube-apiserver", *self._options)
        until(self._is_ready, f"the API server: see {self.folder}")

    def call(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        response = self._http.request(method, self.url + path, json=body, headers=headers)
        assert response.status < 300, response.data
        return response.json()

    def kubectl(self, *arguments):
        command = [self._programs["kubectl"], "--kubeconfig", self.admin, "--cache-dir", self.folder, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def kubeconfig_of(self, name, token):
        return write_kubeconfig(self.folder / f"{name}.kubeconfig", self.url, token, self.certificate)

    def account(self, namespace, name):
        """Returns a kubeconfig for a service account."""
        answer = self.call("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token", {"spec": {}})
        return self.kubeconfig_of(f"{namespace}-{name}", answer["status"]["token"])

    def namespace(self):
        name = f"shop-{secrets.token_hex(3)}"
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        self.call("POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})
        return name

    def pod(self, namespace, name, owner=None, **options):
        """Makes a pod, each of whose steps is written to the API server. `owner` is an object that exists."""
        pod = Pod(name, namespace, changed=self._write_status, **options)
        metadata = {"name": name, "labels": pod.metadata["labels"]}
        if owner:
            metadata["ownerReferences"] = [reference(owner)]
        self.call("POST", f"/api/v1/namespaces/{namespace}/pods", {"metadata": metadata, "spec": pod.spec})
        return pod

    def deployment(self, namespace, name, labels=None):
        """Returns the one pod that the controllers make for it."""
        labels = {"app": name} | (labels or {})
        template = {"metadata": {"labels": labels}, "spec": {"nodeName": "node-1", "containers": [container()]}}
        spec = {"selector": {"matchLabels": labels}, "template": template}
        self.call(
            "POST", f"/apis/apps/v1/namespaces/{namespace}/deployments", {"metadata": {"name": name}, "spec": spec}
        )
        path = f"/api/v1/namespaces/{namespace}/pods?labelSelector=app={name}"
        [made] = until(lambda: self.call("GET", path)["items"], "the Deployment's pod")
        return Pod(made["metadata"]["name"], namespace, changed=self._write_status)

    def delete(self, pod, grace_s=0):
        self.call("DELETE", f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}?gracePeriodSeconds={grace_s}")

    def start_controllers(self):
        options = f"--kubeconfig={self.admin} --secure-port=0 --leader-elect=false --controllers=deployment,replicaset"
        self._start("kube-controller-manager", options)

    @contextmanager
    def metrics_server(self, samples):
        """Registers a stand-in, so that requests for it pass through the API server and its RBAC."""

        def answer(path, query):
            if path == METRICS:
                return 200, {"kind": "APIResourceList", "groupVersion": "metrics.k8s.io/v1beta1", "resources": []}
            return (200, {"items": samples()}) if path.endswith("/pods") else (404, {})

        services, name = "/apis/apiregistration.k8s.io/v1/apiservices", "v1beta1.metrics.k8s.io"
        with serving(answer, (self.certificate, self._key)) as port:
            service = {"metadata": {"name": "metrics"}, "spec": {"type": "ExternalName", "externalName": "127.0.0.1"}}
            self.call("POST", f"/api/v1/namespaces/{(namespace := self.namespace())}/services", service)
            spec = {"group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 1}
            spec |= {
                "service": {"namespace": namespace, "name": "metrics", "port": port},
                "insecureSkipTLSVerify": True,
            }
            self.call("POST", services, {"metadata": {"name": name}, "spec": spec})
            until(lambda: self._answers(f"{METRICS}/pods"), "the metrics API", 30)
            yield
            self.call("DELETE", f"{services}/{name}")

    def _write_status(self, pod):
        self.call("PATCH", f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/status", {"status": pod.status})

    def _start(self, name, *options):
        log = self._stack.enter_context((self.folder / f"{name}.log").open("w"))
        command = [self._programs[name], *" ".join(options).split()]
        return self._stack.enter_context(child_process(command, stop_signal=signal.SIGKILL, stdout=log, stderr=log))

    def _is_ready(self):
        return self._key.exists() and self._answers("/readyz")

    def _answers(self, path):
        with suppress(urllib3.exceptions.HTTPError):
            return (
                self._http.request("GET", self.url + path, headers={"Authorization": f"Bearer {self._token}"}).status
                == 200
            )
        return False


def reference(owner):
    named = {name: owner["metadata"][name] for name in ("name", "uid")}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True, **named}


@contextmanager
def control_plane(folder):
    with ExitStack() as stack:
        yield Rig(folder, stack)
