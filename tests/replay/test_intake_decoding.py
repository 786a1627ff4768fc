import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from records.asyncapi import documents
from records.broker import Topics
from records.codes import EventType, Kind, Tier
from replay.intake.decoding import HEARTBEAT, decode

NOW_S = 1_800_000_000
TASK = {"kind": "task", "time": NOW_S, "type": "fail", "job": "j", "task": "t"}
USAGE = {"kind": "usage", "time": NOW_S, "start": NOW_S - 60, "job": "j", "task": "t"}
JOB = {"kind": "job", "time": NOW_S, "type": "submit", "job": "j"}
MACHINE = {"kind": "machine", "time": NOW_S, "type": "add", "machine": "m"}
BEAT = {"kind": "heartbeat", "time": NOW_S}
SCHEMA = documents(Topics())["record"]
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def rows(*messages):
    encoded = [json.dumps(message).encode() if isinstance(message, dict) else message for message in messages]
    return decode(encoded, NOW_S).sort_by("row").to_pylist()


def test_fields_become_columns():
    spelled = {"time": "2027-01-15T09:00:00.000001+01:00", "job": 2**70, "task": 0, "machine": "", "tier": "mid"}
    first, second, beat = rows(TASK | spelled | {"memory_limit": 2**31, "more": [{}]}, TASK | {"machine": 7}, BEAT)
    assert first["time_us"] == int(datetime(2027, 1, 15, 8, tzinfo=UTC).timestamp()) * 10**6 + 1
    assert (first["job"], first["task"], first["machine"], first["cluster"]) == (str(2**70), "0", None, "default")
    assert (first["type"], first["tier"], first["memory_limit"]) == (EventType.FAIL, Tier.MID, 2**31)
    assert (second["job"], second["machine"], second["time_us"]) == ("j", "7", NOW_S * 10**6)
    assert beat["kind"] == HEARTBEAT


BAD = [
    (None, "empty"),
    (b"{", "truncated"),
    (b"[]", "object"),
    (json.dumps(TASK).encode() + b"\n" + json.dumps(TASK).encode(), "trailing"),
    (json.dumps(TASK).encode().replace(b'"j"', b'"\xff"'), "UTF-8"),
    (json.dumps(TASK).encode()[:-1] + b', "x": ' + b"[" * 30_000 + b"]" * 30_000 + b"}", "nested"),
    (TASK | {"x": "x" * 70_000}, "over the limit"),
    (TASK | {"cpu_request": float("nan")}, "malformed"),
    (TASK | {"cpu_request": -1}, "cpu_request"),
    (TASK | {"type": "explode" * 100}, "$.type"),
    (TASK | {"type": "add"}, "$.type"),
    (TASK | {"kind": "pod"}, "$.kind"),
    (TASK | {"job": ""}, "$.job"),
    (TASK | {"job": None}, "$.job"),
    (TASK | {"owner": "a\0b"}, "NUL"),
    (TASK | {"task": "é" * 600}, "1024 bytes"),
    (TASK | {"time": 0}, "$.time"),
    (TASK | {"time": NOW_S * 1000}, "$.time"),
    (TASK | {"time": "1970-01-01T00:00:00Z"}, "before the year 2000"),
    (TASK | {"time": "2027-01-01T00:00:00"}, "timezone"),
    (BEAT | {"time": NOW_S + 3600}, "future"),
    (USAGE | {"start": NOW_S + 1}, "after its time"),
    (USAGE | {"start": "0001-01-01T00:00:00+10:00"}, "over a year"),
]


@pytest.mark.parametrize(("message", "reason"), BAD, ids=[reason for _, reason in BAD])
def test_a_bad_message_is_a_reject_and_harms_no_neighbour(message, reason):
    before, bad, after = rows(TASK, message, USAGE)
    assert (before["kind"], bad["kind"], after["kind"]) == (Kind.TASK, Kind.REJECT, Kind.USAGE)
    assert reason in bad["reason"]


def test_a_reject_keeps_its_cluster():
    assert [row["cluster"] for row in rows(TASK | {"cluster": "lab", "type": "?"}, b"?")] == ["lab", None]


def test_only_known_values_make_the_digest():
    same = [TASK, dict(reversed(TASK.items())), TASK | {"sent": 1, "owner": None}, json.dumps(TASK, indent=2).encode()]
    assert len({row["digest"] for row in rows(*same)}) == 1
    assert len({row["digest"] for row in rows(TASK, TASK | {"id": 1}, TASK | {"exit_code": 1})}) == 3


def test_digests_are_those_that_earlier_releases_stored():
    records = [
        TASK | {"machine": 7, "cpu_request": 1},
        USAGE | {"time": "2027-01-15T07:59:59Z"},
        JOB | {"labels": {"b": "1", "a": "2"}},
        MACHINE | {"id": 2**70},
    ]
    stored = [17479537374818167229, 8174076437141129547, 2708028235526096857, 13119206392896899972]
    assert [row["digest"] for row in rows(*records)] == stored


FIELDS = sorted({name for record in SCHEMA["$defs"].values() for name in record["properties"]})
WORDS = ["task", "job", "usage", "machine", "fail", "add", "mid", "", "\0", "x" * 1025, "2020-02-30T00:00:00Z"]
VALUES = st.one_of(
    st.sampled_from([None, True, [], {}, 0, 3, 4, -1, 2**31, 10**19, NOW_S - 5, "2027-01-15T07:59:59Z", *WORDS]),
    st.text(max_size=5),
    st.integers(),
    st.floats(-10, 1e9).filter(lambda number: number % 1),  # to a schema 1.0 is an integer, and to a parser it is not
)
RECORDS = st.builds(
    lambda base, changes, gone: {name: value for name, value in (base | changes).items() if name != gone},
    st.sampled_from([TASK, USAGE, JOB, MACHINE, BEAT]),
    st.dictionaries(st.sampled_from(FIELDS), VALUES, max_size=3),
    st.sampled_from(FIELDS),
)
BEYOND_A_SCHEMA = ("in the future", "after its time", "over a year")


@seeded
@given(st.lists(RECORDS, min_size=5, max_size=20))
def test_the_decoder_agrees_with_the_schema(records):
    validator = Draft202012Validator(SCHEMA, format_checker=Draft202012Validator.FORMAT_CHECKER)
    for record, row in zip(records, rows(*records), strict=True):
        sound = row["kind"] != Kind.REJECT or any(words in row["reason"] for words in BEYOND_A_SCHEMA)
        assert sound == validator.is_valid(record), (record, row.get("reason"))


@seeded
@given(st.lists(st.tuples(RECORDS, st.integers(0, 120), st.integers(0, 3), st.binary(max_size=4)), min_size=1))
def test_mutated_bytes_decode_alike_in_a_batch_and_alone(mutations):
    texts = [(json.dumps(record).encode(), at, cut, new) for record, at, cut, new in mutations]
    messages = [text[:at] + new + text[at + cut :] for text, at, cut, new in texts]
    for message, row in zip(messages, rows(*messages), strict=True):
        [alone] = rows(message)
        assert {name: row[name] for name in alone} == alone | {"row": row["row"]}
        assert "\0" not in (row.get("reason") or "")
