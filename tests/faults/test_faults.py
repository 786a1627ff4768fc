import signal

import pytest

from replay.simulator import simulate
from tests.faults.harness import Storm, clean_run, own_services
from tests.sites import until

SPEED = 300


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trace")
    simulate(folder, tasks=200, hours=3, seed=11)
    return folder


@pytest.fixture(scope="module")
def new_site(tmp_path_factory):
    with own_services(tmp_path_factory.mktemp("home")) as make:
        yield make


@pytest.fixture(scope="module")
def expected(new_site, trace):
    views = clean_run(new_site(), trace)
    assert all(len(views[name]) for name in ("alerts", "tenants", "cpi_predictions", "interference_predictions"))
    return views


def test_faults_change_no_row_and_lose_no_alert(new_site, trace, expected):
    faults = [
        "kill worker at transaction",
        "kill replay",
        "freeze worker at scored",
        "kill PostgreSQL",
        "kill worker at checkpoint",
        "kill intake",
        "kill Kafka",
        "remove worker",
    ]
    with Storm(new_site(), trace, SPEED, seed=1) as storm:
        storm.add_worker()
        storm.add_intake()
        storm.add_worker()
        for fault in faults:
            storm.deal(fault)
        storm.finish()
        assert storm.problems(expected) == []
        said = "".join(log.read_text() for log in storm.site.home.glob("worker-*.log"))
    assert "Waiting for PostgreSQL" in said


def test_without_the_fence_a_frozen_worker_doubles_rows(new_site, trace, expected, monkeypatch):
    monkeypatch.setenv("UNFENCED", "1")
    with Storm(new_site(), trace, SPEED, seed=2, partitions=1) as storm:
        storm.add_worker()
        (zombie,) = storm.workers
        storm.wait_for_progress()
        storm.sabotage([zombie], "scored", signal.SIGSTOP)
        storm.add_worker()
        reached = storm.site.stored("round-0")
        until(lambda: storm.site.stored("round-0") > reached, "the second worker to take over")
        zombie.send_signal(signal.SIGCONT)
        storm.finish()
        assert any("shape mismatch" in problem for problem in storm.problems(expected))
