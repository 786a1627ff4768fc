"""Receivers on loopback, and alerts as a worker would store and publish them."""

import json
import shutil
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from subprocess import DEVNULL

import pytest
import requests

from foreshock.services.child import child_process
from records.messages import alert_event
from records.results import AlertChange
from records.schema import SECOND_US
from tests.sites import until

SECRET = "s3cr3t"


def event(job="web", change="opened", age_s=0, cluster="lab", replayed=False, severity="warning", **more):
    """The messages about one job belong to one alert."""
    time_us = round((time.time() - age_s) * SECOND_US)
    fields = {"tasks": 1, "summary": f"Job {job} has {change}.", "evidence": {}, "owner": "ana", **more}
    about = {"id": job, "kind": "crash_loop", "subject_type": "job", "subject": job, "job": job}
    changed = AlertChange(change=change, time_us=time_us, opened_us=time_us, severity=severity, **about, **fields)
    return alert_event(changed, cluster, replayed)


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, headers = self.server.answer(body)
        self.server.asked_s.append(time.monotonic())
        if status == 200:
            self.server.taken.append(body)
        self.send_response(status)
        for name, value in {"Content-Length": "0", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook(answer=lambda body: (200, {})):
    """Yields a server with `url`, the bodies that it has `taken`, and an `answer` that can be replaced."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        server.answer, server.taken, server.asked_s = answer, [], []
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        server.changes = lambda: [(body["subject"].partition("/")[2], body["data"]["change"]) for body in server.taken]
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def alertmanager(folder, port):
    """Yields a function that returns the active alerts of a real one, which begins with none."""
    if not (program := shutil.which("prometheus-alertmanager")):
        pytest.skip("Debian's prometheus-alertmanager is not installed")
    (config := folder / "alertmanager.yml").write_text("route: {receiver: none}\nreceivers: [{name: none}]\n")
    options = [f"--config.file={config}", f"--storage.path={folder}", f"--web.listen-address=127.0.0.1:{port}"]

    def active():
        with suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{port}/api/v2/alerts", timeout=10).json()

    with child_process([program, *options, "--cluster.listen-address="], stdout=DEVNULL, stderr=DEVNULL):
        until(lambda: active() is not None, "Alertmanager")
        yield active
