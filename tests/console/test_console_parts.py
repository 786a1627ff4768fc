"""Formats, and the work that is done in the background."""

import threading
import time

import pytest

from foreshock.console import formats
from foreshock.console.refresher import Refresher
from foreshock.report.figures import told_apart
from records.errors import ForeshockError


@pytest.mark.parametrize(
    ("value", "unit", "said"),
    [
        (0.0125, "machines", "1.25% of a machine"),
        (12.5, "machines", "12.5 machines"),
        (1, "cores", "1 core"),
        (0.25, "cores", "0.25 cores"),
        (0, "bytes", "0 bytes"),
        (536_870_912, "bytes", "512 MiB"),
        (3 * 2**30, "byte-hours", "3 GiB-hours"),
        (1234.5, "machine-hours", "1,234 machine-hours"),
    ],
)
def test_amounts_read_well_in_every_unit(value, unit, said):
    assert formats.quantity(value, unit) == said


@pytest.mark.parametrize(
    ("seconds", "said"),
    [
        (-1, "0 s"),
        (0.25, "0.2 s"),
        (9.97, "10 s"),
        (59.6, "1 min"),
        (61, "1 min 1 s"),
        (3599, "1 h"),
        (90_061, "1 d 1 h"),
    ],
)
def test_spans(seconds, said):
    assert formats.span(seconds) == said


def test_labels_keep_what_tells_names_apart():
    pods = [f"feature-store-7b895fb656-{pod}/feature-store" for pod in ("cjg6p", "tq7st")]
    labels = told_apart([*pods, "7", "a-long-name-like-no-other"], 18)
    assert labels == ["…cjg6p…", "…tq7st…", "7", "a-long-name…-other"]


def settled(slot):
    return slot.latest(time.monotonic() + 60)


def test_slow_work_is_done_once_for_all_who_ask():
    refresher, go, calls = Refresher(at_once=1, kept=2, fresh_s=3600), threading.Event(), []

    def work():
        calls.append(go.wait())
        return "done"

    assert [refresher.ask("key", work).latest(0).value for _ in range(3)] == [None] * 3
    go.set()
    assert [settled(refresher.ask("key", work)).value for _ in range(3)] == ["done"] * 3
    assert len(calls) == 1
    for key in ("second", "third", "key"):
        settled(refresher.ask(key, work))
    assert len(calls) == 4


def test_a_failure_keeps_the_old_result_and_says_why():
    def fail():
        raise ForeshockError("It is down.")

    refresher = Refresher(at_once=1, kept=2, fresh_s=3600)
    slot = refresher.ask("key", lambda: "old")
    settled(slot)
    slot.due_s = 0
    result = settled(refresher.ask("key", fail))
    assert (result.value, result.problem) == ("old", "It is down.")
