"""The spellings of sacct's values."""

from datetime import UTC, datetime, timedelta, timezone
from itertools import product

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replay.formats.slurm import values
from replay.formats.slurm.columns import COLUMNS
from replay.formats.slurm.ranges import unfold

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)
MIB = 2**20


def parsed(parser, *cells):
    return parser.tidy(parser.read(pa.array(cells, pa.string()))).to_pylist()


@st.composite
def brackets(draw):
    spans, names = [], []
    for first, more, width in draw(
        st.lists(st.tuples(st.integers(0, 120), st.integers(0, 3), st.integers(1, 4)), min_size=1, max_size=3)
    ):
        spans.append(f"{first:0{width}}" + (f"-{first + more:0{width}}" if more else ""))
        names += [f"{number:0{width}}" for number in range(first, first + more + 1)]
    return f"[{','.join(spans)}]", names


@st.composite
def node_lists(draw):
    words = st.sampled_from(["n", "gpu-", "c1-", "r2.x"]).map(lambda word: (word, [word]))
    hosts = draw(st.lists(st.lists(words | brackets(), min_size=1, max_size=3), min_size=1, max_size=3))
    names = ["".join(name) for parts in hosts for name in product(*(choices for _, choices in parts))]
    return ",".join("".join(text for text, _ in parts) for parts in hosts), names


@seeded
@given(st.lists(node_lists(), max_size=4))
def test_folded_lists_unfold_to_their_names_up_to_the_limit(lists):
    found = unfold(pa.array([folded for folded, _ in lists], pa.string()), 30).to_pylist()
    assert found == [",".join(names) if len(names) <= 30 else None for _, names in lists]


@seeded
@given(st.integers(0, 10**6), st.sampled_from(["", *"KMGT"]), st.sampled_from(["", ".50"]))
def test_sizes_are_in_powers_of_1024(number, unit, half):
    size = (number + 0.5 * bool(half)) * 1024 ** (" KMGT".index(unit or " "))
    assert parsed(values.SIZE, f"{number}{half}{unit}") == [size if size <= 2**59 else None]


@seeded
@given(st.integers(0, 10**8))
def test_durations_are_read_as_slurm_writes_them(total_s):
    days, hours, minutes, seconds = total_s // 86400, total_s // 3600 % 24, total_s // 60 % 60, total_s % 60
    clock = f"{days}-" * bool(days) + f"{hours:02}:{minutes:02}:{seconds:02}"
    found = parsed(values.DURATION, clock, str(total_s), f"{minutes:02}:{seconds:02}.250", "UNLIMITED")
    assert found == [total_s, total_s, 60 * minutes + seconds + 0.25, None]


@seeded
@given(st.integers(10**9, 4 * 10**9), st.integers(-23, 27))
def test_times_are_read_in_each_spelling(unix_s, half_hours):
    moment = datetime.fromtimestamp(unix_s, UTC)
    local = [f"{moment:{form}}" for form in ("%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M:%S", "%d.%m.%Y %H:%M:%S")]
    zoned = moment.astimezone(timezone(timedelta(minutes=30 * half_hours))).isoformat()
    found = [(time["seconds"], time["local"]) for time in parsed(values.TIME, *local, zoned, str(unix_s))]
    assert found == [(unix_s, True)] * 3 + [(unix_s, False)] * 2


@settings(seeded, max_examples=15)
@given(st.lists(st.none() | st.text("0123456789[],-:._+%KMGcnT=é ", max_size=24), max_size=30))
def test_no_text_makes_a_parser_raise(cells):
    for parser in {column.parser for column in COLUMNS}:
        assert len(parsed(parser, *cells)) == len(cells)


@pytest.mark.parametrize(
    ("text", "size", "per"),
    [
        ("4000Mc", 4000 * MIB, "c"),
        ("62.50Gn", 64000 * MIB, "n"),
        ("160G", 160 * 1024 * MIB, ""),
        ("2147486448Mn", 2800 * MIB, "c"),
        ("0n", None, "n"),
        ("0?", None, ""),
    ],
)
def test_memory_requests(text, size, per):
    assert parsed(values.MEMORY_REQUEST, text) == [{"bytes": size, "per": per}]


def test_bare_numbers_survive_a_spreadsheet():
    for parser in (values.DURATION, values.SIZE):
        assert parsed(parser, "7,164", "7.164E+03", "7164.0", "NaN") == [7164, 7164, 7164, None]


def test_ids():
    ids = ["7", "7_4.batch", "7+1.0", "7_[5-9:2,12%2]", "7_[1,3,1...]", "7_[1,3,1", "7_[9-5]", "7_[0-3000000]", "x"]
    found = [each and tuple(each.values()) for each in parsed(values.ID, *ids)]
    assert found[:3] == [("7", None, None), ("7", "4", "batch"), ("7", "1", "0")]
    assert found[3:] == [("7", "5,7,9,12", None), ("7", "1,3", None), ("7", "1,3", None), None, None, None]


def test_what_is_no_time_is_not_guessed():
    wrong = ["2023-02-30T01:00:00", "01/02/2024 10:00", "2024-13-01T00:00:00", "2024-01-01T24:00:00", "45292.5"]
    assert values.TIME.read(pa.array(wrong)).null_count == len(wrong)


def test_a_very_long_list_of_nodes_stays_folded():
    assert parsed(values.NODES, "n[0001-9000]") == [{"first": "n0001", "names": "n[0001-9000]"}]
