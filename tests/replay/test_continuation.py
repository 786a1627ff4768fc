from contextlib import nullcontext
from dataclasses import replace

import pytest

from records.errors import ForeshockError
from replay.continuation import Conflict, remainder
from replay.trace import Selection, open_trace, read
from storage.clusters import Cluster

CLUSTER = Cluster("cell", 1, "google-2011", "America/New_York", 1, None, None)
ZERO_US = 1_304_290_200_000_000
EVERYTHING = Selection()


@pytest.fixture
def trace(tmp_path):
    def write(**parts):
        folder = tmp_path / str(len([*tmp_path.iterdir()]))
        (folder / "task_events").mkdir(parents=True)
        for name, seconds in parts.items():
            lines = "".join(f"{second}000000,,1,{second},5,1,ann,0,0,0.1,0.1,0,0\n" for second in seconds)
            (folder / "task_events" / f"part-{name}.csv").write_text(lines)
        return open_trace(folder)

    return write


def replayed(ledger, trace, selection=EVERYTHING):
    """Returns the ledger after a complete replay."""
    if (rest := remainder(CLUSTER, ledger, ledger[-1].end_seq if ledger else 0, trace, selection)) is None:
        return ledger
    with read(rest.trace, rest.selection) as ordered:
        return [*ledger, replace(rest.entry(CLUSTER, ordered), published=True)]


def sizes(ledger):
    return [entry.records for entry in ledger]


def test_a_folder_that_has_grown_adds_only_its_new_files(trace):
    ledger = replayed([], trace(a=[700, 710]))
    assert sizes(replayed(ledger, trace(renamed=[700, 710]))) == [2]
    assert sizes(replayed(ledger, trace(a=[700, 710], b=[710, 720, 730]))) == [2, 3]


def test_a_later_until_adds_the_rest(trace):
    whole = trace(a=[700, 710, 720])
    ledger = replayed([], whole, Selection(until_us=ZERO_US + 710_000_000))
    assert sizes(ledger := replayed(ledger, whole)) == [1, 2]
    assert sizes(replayed(ledger, whole)) == [1, 2]


def test_a_bad_row_is_rejected_once_however_often_its_file_is_read(trace):
    whole = trace(a=[700, -1, 720])
    assert sizes(replayed(replayed([], whole, Selection(until_us=ZERO_US + 710_000_000)), whole)) == [2, 1]


def test_files_read_in_part_continue_beside_new_ones(trace):
    ledger = replayed([], trace(a=[700, 710]), Selection(until_us=ZERO_US + 900_000_000))
    assert sizes(replayed(ledger, trace(a=[700, 710], b=[720]))) == [2, 1]


@pytest.mark.parametrize(("second", "fits"), [(710, True), (590, False)])
def test_the_next_part_may_begin_within_the_last_windows(trace, tmp_path, second, fits):
    (usage := tmp_path / "task_usage" / "part-00000-of-00500.csv").parent.mkdir()
    usage.write_text("600000000,900000000,1,0,5" + ",0" * 15 + "\n")
    ledger = replayed([], open_trace(usage))
    with nullcontext() if fits else pytest.raises(Conflict):
        assert sizes(replayed(ledger, trace(b=[second]))) == [1, 1]


@pytest.mark.parametrize(
    ("first", "parts", "second", "cause"),
    [
        (EVERYTHING, {"a": [700, 710, 720]}, EVERYTHING, "they begin at"),
        (EVERYTHING, {"a": [700, 710]}, Selection(sample=0.5), "a sample of 1"),
        (Selection(from_us=ZERO_US + 705_000_000), {"a": [700, 710]}, EVERYTHING, "only from"),
        (Selection(until_us=ZERO_US + 705_000_000), {"a": [700, 710], "b": [699]}, EVERYTHING, "they begin at"),
        (Selection(until_us=ZERO_US + 705_000_000), {"a": [700, 710]}, Selection(ZERO_US + 709_000_000), "a hole"),
    ],
)
def test_what_would_double_or_lose_records_is_refused(trace, first, parts, second, cause):
    ledger = replayed([], trace(a=[700, 710]), first)
    with pytest.raises(Conflict, match=cause):
        replayed(ledger, trace(**parts), second)


def test_an_interrupted_replay_must_be_finished_first(trace):
    first = trace(a=[700, 710])
    ledger = [replace(replayed([], first)[0], published=False)]
    assert remainder(CLUSTER, ledger, 1, first, EVERYTHING).plan == ledger[0].plan
    with pytest.raises(Conflict, match="interrupted"):
        remainder(CLUSTER, ledger, 1, trace(b=[720]), EVERYTHING)


def test_a_copy_of_a_file_in_the_same_folder_is_refused(trace):
    with pytest.raises(ForeshockError, match="same content"):
        trace(a=[700], copy=[700])


def test_another_format_is_refused(trace):
    with pytest.raises(Conflict, match="google-2019"):
        remainder(replace(CLUSTER, source="google-2019"), [], 0, trace(a=[700]), EVERYTHING)
