"""Each run is told once, however the statuses count and date it."""

import random
from collections import Counter, defaultdict
from itertools import pairwise

import msgspec
import pytest

from tests.kubernetes.kubelet import stamp
from tests.kubernetes.stage import ENDS, Stage


def test_a_count_that_runs_ahead_or_begins_again_neither_adds_nor_loses_a_run(stage):
    pod = stage.pod("web-1").start().exit(1).back_off()
    pod.of()["restartCount"] = 1  # the next container exists, but has not started
    pod.wait("").wait("")
    pod.of()["restartCount"] = 0
    stage.wait(10)
    pod.start()
    pod.of()["restartCount"] = 2  # the kubelet counts the loss, and the restart that follows has the same number
    pod.lose().update()
    pod.of()["restartCount"] = 1
    stage.wait(10)
    pod.start().exit(2)
    stage.wait(10)
    pod.status["containerStatuses"] = []  # the node has restarted
    pod.start().exit(3)
    assert [end[2] for end in stage.ends()] == [1, None, 2, 3]
    assert len(stage.events("schedule")) == 4


@pytest.mark.parametrize("ids", [False, True])
@pytest.mark.parametrize("times", [False, True])
@pytest.mark.parametrize("ahead", [0, 1])
def test_sparse_statuses_give_one_run_for_each_restart(stage, ids, times, ahead):
    """Ids and times can be missing, the times can disagree, and the count can rise with the end or with the start."""
    pod, last = stage.pod("web-1"), {}

    def write(count, state, number):
        identity = {"containerID": f"c{number}"} if ids else {}
        status = {"name": "app", "restartCount": count, "state": state, "lastState": last, **identity}
        pod.update(containerStatuses=[status]).update()

    for number in range(4):
        write(number, {"running": {"startedAt": stamp(stage.now_s)} if times else {}}, number)
        assert (len(stage.events("schedule")), stage.ends()) == (number + 1, [("fail", "Error", 1)] * number)
        end = {"startedAt": stamp(stage.now_s - 7), "finishedAt": stamp(stage.now_s - 3)} if times else {}
        last = {"terminated": end | {"exitCode": 1} | ({"containerID": f"c{number}"} if ids else {})}
        write(number + ahead, {"waiting": {"reason": "CrashLoopBackOff"}}, number)


def test_a_container_that_runs_again_under_the_same_count_has_a_run(stage):
    pod, status = stage.pod("web-1"), {"name": "app", "restartCount": 1, "lastState": {"terminated": {"exitCode": 1}}}
    for state in ({"waiting": {"reason": "CrashLoopBackOff"}}, {"running": {}}, {"running": {}}):
        pod.update(containerStatuses=[status | {"state": state}])
    assert [event.type for event in stage.events()[1:]] == ["schedule", "fail", "schedule", "fail", "schedule"]


def test_a_start_that_the_runtime_dates_in_1970_is_put_at_its_end(stage):
    pod = stage.pod("web-1")
    stage.wait(100).watching = False
    pod.start().of()["state"]["running"]["startedAt"] = stamp(0)
    stage.watching = True
    pod.exit(128, "StartError")
    assert [round(event.time) for event in stage.events("schedule", "fail")] == [stage.now_s] * 2


def test_old_restarts_are_passed_over_at_the_first_start(stage):
    stage.watching = False
    pod = stage.pod("web-1").start()
    for _ in range(50):
        stage.wait(86_400)
        pod.exit(1).start()
    stage.wait(86_400).begin()
    assert [event.type for event in stage.events()] == ["submit", "schedule", "fail", "schedule"]
    assert all(event.before_trace and event.time > stage.now_s - 4000 for event in stage.records)


@pytest.mark.parametrize("seed", range(40))
def test_restarts_and_relists_neither_lose_nor_repeat_a_run(seed):
    """Every run of a pod that is seen afterwards is told once. Only one that fell between two sights is `NotSeen`."""
    chance, stage, truth, codes = random.Random(seed), Stage(), defaultdict(list), iter(range(200, 9999))
    for step in range(150):
        stage.wait(chance.choice([0, 0, 0, 1, 7, 400]))
        name = f"db-{chance.randrange(3)}"
        pod = stage.existing.get(name) or stage.pod(name, "StatefulSet" if seed % 2 else "Job")
        state, runs = pod.of()["state"], truth[f"{name}/app"]
        if "running" not in state:
            if "terminated" in state and chance.random() < 0.5:
                pod.back_off()
            else:
                pod.start()
                runs.append(None)
        elif stage.watching and chance.random() < 0.15:
            stage.delete(pod.terminate().exit(143))
            runs[-1] = 143
        else:
            runs[-1] = next(codes)
            pod.exit(runs[-1])
        if chance.random() < 0.12 or step == 149:
            stage.watching = chance.random() < 0.5 or step == 149
            if chance.random() < 0.5:
                stage.restart()
            if stage.watching:
                stage.relist()
    for task, runs in truth.items():
        events = [event for event in stage.events("schedule", *ENDS) if event.task == task]
        assert all(earlier.time < later.time for earlier, later in pairwise(events))
        assert [event.type == "schedule" for event in events] == [index % 2 == 0 for index in range(len(events))]
        assert len(events[::2]) == len(runs)
        for end, code in zip(events[1::2], filter(None, runs), strict=True):
            assert (end.type, end.exit_code) in ((("kill" if code == 143 else "fail"), code), ("fail", None))
            assert (end.exit_code is None) == end.reason.startswith("NotSeen")
    assert max(Counter(map(msgspec.json.encode, stage.records)).values()) == 1
