"""Follows the manual as a reader would: its commands in order, on one small simulated cluster, then its queries."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from importlib.util import find_spec

import pytest
import typer
from typer.testing import CliRunner

from foreshock.cli import app
from models.file import Model
from replay.simulator import simulate
from tests.manual import README, ROOT, blocks, commands, page
from tests.sites import Site, new_database, until

ONLY_PARSED = {
    "foreshock fetch ": "tests/foreshock/test_fetch.py::test_the_chosen_parts_make_a_trace",
    "foreshock run google-2011": "tests/foreshock/test_fetch.py::test_the_chosen_parts_make_a_trace",
    "foreshock notify --test": "tests/delivery/test_shapes.py::test_the_sample_says_how_it_went_with_each_receiver",
    "foreshock watch kubernetes": (
        "tests/kubernetes/test_api_server.py::test_a_crash_loop_from_end_to_end_through_a_kill"
    ),
    "foreshock watch slurm": "tests/slurm/test_collector.py::test_restarts_lag_and_outages_lose_and_repeat_nothing",
}
"""How the commands begin that need the internet or a real cluster, each with the test that covers it on a stand-in."""

NOT_RUN = (
    *("make ", ". ", "python3 -m venv ", "pip install ", "export FORESHOCK_", "python -m bench."),
    *("docker ", "echo ", "TRACE=", "KUBECONFIG_FILE=", "kubectl ", "sacct ", "for i in "),
)
"""Other programs' commands, which install, deploy or measure. Only their shell syntax is checked."""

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


@pytest.mark.parametrize("line", beginning(*ONLY_PARSED))
def test_a_command_that_cannot_run_here_is_one_that_foreshock_takes(line):
    command, arguments = typer.main.get_command(app), shlex.split(line)[1:]
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    command.make_context(command.name, arguments)


def test_the_lists_above_are_current():
    assert [start for start in (*ONLY_PARSED, *UNTIL_INTERRUPTED) if not beginning(start)] == []
    for file, name in (test.split("::") for test in ONLY_PARSED.values()):
        assert f"def {name}(" in (ROOT / file).read_text()


def test_other_programs_commands_are_well_formed():
    assert set(commands()) == set(beginning("foreshock ", "kcat ", *NOT_RUN))
    subprocess.run(["bash", "-n"], input="\n".join(beginning(*NOT_RUN)), text=True, check=True)
    assert [line for line in beginning("python -m ") if not find_spec(line.split()[2])] == []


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
        patch.chdir(folder)
        for name in [name for name in os.environ if name.startswith("FORESHOCK_")]:
            patch.delenv(name)
        for name, value in site.environment(console_address="127.0.0.1:0").items():
            patch.setenv(name, value)
        lines = [line for line in beginning("foreshock ", "kcat ") if not line.startswith(tuple(ONLY_PARSED))]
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
    if line in UNTIL_INTERRUPTED:
        with site.running(*arguments, console_address="127.0.0.1:0") as process:
            failure = wait_for(process, UNTIL_INTERRUPTED[line])
            process.send_signal(signal.SIGINT)
            return failure or (None if process.wait(60) in (0, 130) else process.log.read_text())
    done = CliRunner().invoke(app, arguments)
    return f"{done.output}{done.exception!r}" if done.exit_code else None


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
    assert {"report.html", "evaluation.html", "features.parquet"} <= {p.name for p in followed.home.parent.iterdir()}
    if not shutil.which("kcat"):
        pytest.skip("all ran but the example that needs kcat")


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
