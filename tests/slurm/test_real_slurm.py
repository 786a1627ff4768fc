"""`foreshock watch slurm` and `foreshock run` against a real Slurm. `make test-slurm` runs it, as root."""

import os
import tempfile
from pathlib import Path

import pytest

from tests.sites import until
from tests.slurm import one_node

pytestmark = pytest.mark.skipif(
    not os.environ.get("TEST_REAL_SLURM"), reason="takes minutes: `make test-slurm` runs it"
)

ATTEMPTS = (
    "select job, task, outcome, reason, exit_code, machine from attempts where cluster = %s order by 1, 2, started_at"
)
WATCH = ("watch", "slurm", "--poll-seconds", 3, "--sstat-seconds", 10, "--history-days", 2)
FORMAT = "JobID,User,Account,Partition,State,ExitCode,Submit,Start,End,NodeList,ReqTRES,TotalCPU,MaxRSS,JobName"


@pytest.fixture
def slurm(monkeypatch):
    assert not one_node.missing(), "it needs Debian's slurmctld slurmd slurmdbd slurm-client munge mariadb-server"
    with tempfile.TemporaryDirectory() as folder, one_node.OneNode(Path(folder)) as node:  # A socket's path is short.
        monkeypatch.setenv("PATH", f"{node.bin}{os.pathsep}{os.environ['PATH']}")
        yield node.start()


@pytest.mark.timeout(1500)
def test_jobs_that_really_fail_are_seen_once_through_a_kill_and_an_outage(slurm, site, tmp_path):
    past = slurm.submit("exit 3", "--job-name=a|b")
    slow = slurm.submit("sleep 600", "--time=1")
    with site.running(*WATCH) as watch:
        until(lambda: "Up to date" in watch.log.read_text(), "the past to be loaded")
        array = slurm.submit("exit $((SLURM_ARRAY_TASK_ID % 2))", "--array=0-2%1")
        killed = slurm.submit("kill -9 $$")
        until(lambda: site.value("select outcome from jobs where job = %s", array), "the array's end")
        watch.kill()
    unseen = slurm.submit("true")
    with site.running(*WATCH) as watch:
        until(lambda: site.value("select outcome from jobs where job = %s", unseen), "the job between two collectors")
        slurm.stop_accounting()
        doomed = [slurm.submit("sleep 1; exit 2", "--job-name=fit", "--dependency=singleton") for _ in range(12)]
        until(lambda: "Trying again" in watch.log.read_text(), "a warning")
        slurm.start_accounting()
        alert = until(lambda: site.rows("select kind, summary from alerts"), "an alert", timeout_s=360)
        until(lambda: site.value("select count(outcome) from jobs") == 17, "all ends")
    assert [(kind, "exit code 2" in summary) for kind, summary in alert] == [("failure_risk", True)]
    expected = [
        (past, "0", "fail", "FAILED", 3),
        (slow, "0", "fail", "TIMEOUT", None),
        (array, "0", "finish", "COMPLETED", 0),
        (array, "1", "fail", "FAILED", 1),
        (array, "2", "finish", "COMPLETED", 0),
        (killed, "0", "fail", "FAILED", 137),
        (unseen, "0", "finish", "COMPLETED", 0),
        *((job, "0", "fail", "FAILED", 2) for job in doomed),
    ]
    live = site.rows(ATTEMPTS, "slurm")
    assert live == sorted((*attempt, "n01") for attempt in expected)
    assert site.rows("select rejects from intake_counts") == [(0,)]
    assert site.value("select count(*) from usage where job = %s and not cut_short and memory_avg > 0", slow) >= 1

    for name, options in {"text": ["--parsable2", f"--format={FORMAT}"], "json": ["--json"]}.items():
        (tmp_path / name).write_text(slurm.call("sacct", "-a", "-D", "-S", "now-1hour", *options) + "\n")
        site.run("run", tmp_path / name, "--cluster", name)
    assert site.rows(ATTEMPTS, "text") == live
    # The JSON of Slurm 22.05 has 0 for every exit code.
    assert [row[:4] for row in site.rows(ATTEMPTS, "json")] == [row[:4] for row in live]
