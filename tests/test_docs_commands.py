"""Follows the manual as a reader would: its commands in order, on one small simulated cluster, then its queries."""

import gzip
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

import pytest
from typer.testing import CliRunner

from foreshock.cli import app
from foreshock.services.cache import user_cache
from models.file import Model
from replay.simulator import simulate
from tests.delivery.rig import webhook
from tests.foreshock.test_fetch import Storage
from tests.kubernetes.rig import control_plane, find_programs
from tests.manual import PAGES, README, ROOT, blocks, commands, page
from tests.sites import Site, new_database, until
from tests.slurm import stand_in

PROGRAMS = sysconfig.get_path("scripts")

INSTALLING = ("python3 -m venv ", ". ~/.venvs/", "pip install ")
IN_A_CLONE = ("make run", ". .venv/")
DELIVERING = ("export FORESHOCK_", "foreshock notify --test")
DEPLOYING = ("kubectl apply ", "kubectl -n foreshock create ", "kubectl -n foreshock get ")
APART = (
    *INSTALLING,
    *IN_A_CLONE,
    *DELIVERING,
    *DEPLOYING,
    "echo ",
    "foreshock watch kubernetes",
)
"""How the commands begin that have a test of their own."""

NOT_RUN = {
    "make test": "It is this suite.",
    "python -m bench.": "It measures for minutes.",
    **dict.fromkeys(("docker ", "TRACE=", "KUBECONFIG_FILE="), "It needs a Docker engine."),
    "kubectl -n foreshock port-forward ": "It needs a kubelet.",
    **dict.fromkeys(("sacct ", "for i in "), "It needs a real Slurm."),
}
"""Only their shell syntax is checked."""

UNTIL_INTERRUPTED = {
    "foreshock console": "The console is at",
    "foreshock alerts --follow --json": '"specversion"',
}
"""With what each must print. `foreshock up` is one too, and stays up for all that follows."""

SACCT = """JobID|User|State|ExitCode|Submit|Start|End|NodeList|JobName
7|ana|FAILED|3:0|2024-03-01T10:00:00|2024-03-01T10:00:05|2024-03-01T10:01:00|n1|fit
"""


def beginning(*starts):
    return [command for command in commands() if command.startswith(starts)]


def shell(lines, folder, **variables):
    """Runs the lines in one shell, on whose PATH this installation is, and returns what they print."""
    environment = os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"} | variables
    command = ["bash", "-e", "-o", "pipefail", "-c", "\n".join(lines)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_command_is_run_or_listed_with_its_reason():
    assert set(commands()) == set(beginning("foreshock ", "kcat ", *APART, *NOT_RUN))
    assert [start for start in (*APART, *NOT_RUN, *UNTIL_INTERRUPTED) if not beginning(start)] == []
    subprocess.run(["bash", "-n"], input="\n".join(beginning(*NOT_RUN)), text=True, check=True)
    modules = re.findall(r"python -m (\w+\.[\w.]+)", "".join(path.read_text() for path in PAGES))
    assert [name for name in modules if not find_spec(name)] == []


def test_pip_installs_from_git_and_from_the_wheel(tmp_path):
    """Offline: the new environment borrows this one's libraries."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a clone")
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_IGNORE_INSTALLED": "1", "PIP_COMPILE": "0"}
    offline["PIP_NO_BUILD_ISOLATION"] = "0"  # which is how pip spells --no-build-isolation
    *entering, from_git, from_wheel = beginning(*INSTALLING)
    trying = ["foreshock schema record >/dev/null", "python -c 'import foreshock; print(foreshock.__file__)'"]
    building = ["rm -r ~/.venvs/*/lib/*/site-packages/foreshock", f"pip wheel --no-deps {shlex.quote(str(ROOT))}"]
    lines = [*entering, from_git, *trying, *building, from_wheel, *trying]
    places = {"HOME": str(tmp_path), "PYTHONPATH": sysconfig.get_path("purelib"), "REPOSITORY_URL": ROOT.as_uri()}
    printed = shell(lines, tmp_path, **offline, **places, XDG_CACHE_HOME=str(user_cache().parent))
    assert len(re.findall(r"\.venvs/foreshock/lib/\S+/__init__\.py", printed)) == 2


def test_each_receiver_takes_the_sample(tmp_path):
    with webhook() as hook:
        lines = [re.sub(r'https?://([^\s"]+)', rf"{hook.url}/\1", line) for line in beginning(*DELIVERING)]
        assert shell(lines, tmp_path).count("took the sample") == len(hook.taken) == 3


def test_the_secrets_are_those_that_compose_reads(tmp_path):
    shell(beginning("echo "), tmp_path)
    names = re.findall(r"^(\w+)=[0-9a-f]{32,}$", (tmp_path / ".env").read_text(), re.MULTILINE)
    assert [f"${{{name}:" in (ROOT / "docker-compose.yml").read_text() for name in names] == [True, True]


@pytest.fixture(scope="module")
def followed(kafka, postgres, tmp_path_factory):
    """The site on which the commands have run. Its `failures` has the output of each that went wrong."""
    folder = tmp_path_factory.mktemp("manual")
    with new_database(postgres) as url, pytest.MonkeyPatch.context() as patch, ExitStack() as staying:
        site = Site(kafka, url, folder / "home")
        # `foreshock run` takes these in place of the larger cluster and the model that it would make.
        simulate(site.home / "demo" / "simulated", tasks=200, hours=3, seed=7)
        Model.starter().save(site.home / "demo" / "simulated.npz")
        (folder / "sacct.txt").write_text(SACCT)
        write_sacct(folder)
        patch.setenv("PATH", str(folder), prepend=os.pathsep)
        patch.chdir(folder)
        for name in [name for name in os.environ if name.startswith("FORESHOCK_")]:
            patch.delenv(name)
        for name, value in site.environment(console_address="127.0.0.1:0").items():
            patch.setenv(name, value)
        lines = [line for line in beginning("foreshock ", "kcat ") if not line.startswith(APART)]
        lines = dict.fromkeys(["foreshock up", "foreshock run", *lines])  # all share one worker; `make run` came first
        site.failures = {line: failure for line in lines if (failure := follow(site, line, staying))}
        yield site


def follow(site, line, staying):
    """Returns what a command printed if it failed. Short ones run in this process, which loads TensorFlow once."""
    if line.startswith("kcat "):
        return send(site, line) if shutil.which("kcat") else None
    # Logins belong to the whole server, which tests share.
    arguments = shlex.split(line.replace("db analyst ", f"db analyst {site.prefix}_"))[1:]
    if arguments == ["up"]:
        up = staying.enter_context(site.running("up", console_address="127.0.0.1:0"))
        return wait_for(up, "Foreshock is up") or wait_for(up, "Working on partitions")
    if arguments[:2] == ["watch", "slurm"]:  # it mostly waits, so the other commands run meanwhile
        site.watch_slurm = staying.enter_context(site.running(*arguments))
        return None
    if line in UNTIL_INTERRUPTED:
        with site.running(*arguments, console_address="127.0.0.1:0") as process:
            failure = wait_for(process, UNTIL_INTERRUPTED[line])
            process.send_signal(signal.SIGINT)
            return failure or (None if process.wait(60) in (0, 130) else process.log.read_text())
    if arguments[0] == "fetch":
        arguments += ["--server", staying.enter_context(bucket())]
    done = CliRunner().invoke(app, arguments, input="y\n")
    return f"{done.output}{done.exception!r}" if done.exit_code else None


@contextmanager
def bucket():
    """Yields the address of an imitation of Cloud Storage, with 20 parts of Google's 2011 trace."""
    rows = {
        "job_events": "{0}000000,,{0},0,ana,0,name,program\n",
        "task_events": "{0}000000,,{0},0,5,1,ana,0,0,.1,.1,.1,0\n",
    }
    files = {
        f"{table}/part-{part:05}-of-00020.csv.gz": gzip.compress(row.format(700 + part).encode())
        for table, row in rows.items()
        for part in range(20)
    }
    with ThreadingHTTPServer(("127.0.0.1", 0), Storage) as server:
        server.buckets, server.sums, server.faults, server.downloads = {"clusterdata-2011-2": files}, ["crc32c"], [], []
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def write_sacct(folder):
    """A stand-in that knows of one failed job."""
    now_s = int(time.time())
    runs = [stand_in.run(7, now_s - 900, now_s - 800, now_s - 700, "FAILED")]
    (folder / "world").write_text(json.dumps({"runs": runs, "known": now_s, "complaint": None}))
    command = shlex.join([sys.executable, "-IS", stand_in.__file__, str(folder / "world"), "sacct"])
    (folder / "sacct").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (folder / "sacct").chmod(0o755)


def send(site, line):
    script = line.replace("foreshock.records", f"{site.prefix}.records")
    subprocess.run(["bash", "-c", script], env=os.environ | {"KAFKA": site.kafka}, check=True)
    until(lambda: site.value("select outcome from attempts where cluster = 'lab'") == "fail", "the records of kcat")


def wait_for(process, text):
    until(lambda: text in process.log.read_text() or process.poll() is not None, text)
    return None if text in process.log.read_text() else f"It ended: {process.log.read_text()}"


def test_every_other_command_runs(followed):
    assert followed.failures == {}
    assert followed.value("select outcome from attempts where cluster = 'hpc'") == "fail"
    assert followed.value("select count(*) from attempts where cluster = 'google-2011'") == 14
    assert {"report.html", "evaluation.html", "features.parquet"} <= {p.name for p in followed.home.parent.iterdir()}
    if not shutil.which("kcat"):
        pytest.skip("all ran but the example that needs kcat")


def test_make_runs_the_installation_of_a_clone(followed, tmp_path):
    """This environment stands for the one that make would install."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv" / "bin").symlink_to(PROGRAMS)
    (tmp_path / ".venv" / ".installed").touch()
    assert "Cluster simulated, after" in shell(beginning(*IN_A_CLONE), tmp_path)


def test_watch_slurm_loads_the_past(followed):
    assert wait_for(followed.watch_slurm, "Watching slurm") is None
    until(lambda: followed.value("select outcome from attempts where cluster = 'slurm'") == "fail", "the failure")


def test_kubectl_deploys_and_watch_kubernetes_prints_a_crash_loop(followed, tmp_path, monkeypatch):
    with control_plane(tmp_path) as rig, ExitStack() as watching:
        monkeypatch.setenv("KUBECONFIG", str(rig.admin))
        for namespace in ("shop", "search"):
            rig.kubectl("create", "namespace", namespace)
            rig.kubectl("create", "serviceaccount", "default", "-n", namespace)
        pod = rig.pod("shop", "web", labels={"team": "checkout"})
        pod.start().exit(1).start().exit(1).start().exit(1).back_off()
        lines = beginning("foreshock watch kubernetes")
        watches = [watching.enter_context(followed.running(*shlex.split(line)[1:])) for line in lines]
        kubectl = f"PATH={shlex.quote(str(Path(find_programs()['kubectl']).parent))}:$PATH"
        assert re.search(r"\n[0-9a-f]{48}$", shell([kubectl, *beginning(*DEPLOYING)], ROOT, HOME=str(tmp_path)))
        assert [wait_for(watch, "crash loop") for watch in watches] == [None, None]
    alerts = [message["data"] for message in followed.messages("alerts.crash_loop")]
    assert [alert["labels"]["team"] for alert in alerts if alert["cluster"] == "prod"] == ["checkout"]


def test_every_query_runs_and_finds_rows(followed):
    assert len(blocks("sql", README)) >= 2
    for query in blocks("sql"):
        assert followed.rows(query) or " job = '" in query, query  # this smaller cluster has other jobs


def test_the_subscriber_prints_alerts(followed):
    [text] = blocks("python", page("alerts"))
    (followed.home / "subscribe.py").write_text(text.replace("^foreshock", f"^{followed.prefix}"))
    program = [sys.executable, "-u", followed.home / "subscribe.py"]
    with followed.running(followed.kafka, program=program) as subscriber:
        assert wait_for(subscriber, "foreshock.alert.crash_loop.opened") is None


def test_the_python_of_the_analysis_page_prints_a_saving_and_findings(followed, monkeypatch, capsys):
    [text] = blocks("python", page("analysis"))
    monkeypatch.setattr(sys, "argv", ["example", followed.database_url])
    exec(text, {})
    saved, *findings = capsys.readouterr().out.splitlines()
    assert int(saved) > 0
    assert any("failed" in finding for finding in findings)
