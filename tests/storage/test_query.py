import io
import json

import pytest
from typer.testing import CliRunner

from foreshock.cli import app
from foreshock.tabulation import WRITERS
from records.errors import ForeshockError
from storage.query import ask


@pytest.fixture
def printed(database):
    def run(query, output="csv"):
        out = io.StringIO()
        with ask(database.connect(), query) as answer:
            WRITERS[output](answer, out)
        return out.getvalue()

    return run


@pytest.mark.parametrize(
    "query",
    [
        "delete from foreshock_data.clusters",
        "commit; delete from foreshock_data.clusters",
        "set transaction read write",
        "with gone as (delete from foreshock_data.clusters returning 1) select * from gone",
    ],
)
def test_a_query_cannot_write(printed, cluster, rows, query):
    with pytest.raises(ForeshockError):
        printed(query)
    assert rows("select cluster from clusters") == [(cluster.name,)]


def test_an_error_shows_the_place(printed):
    with pytest.raises(ForeshockError, match=r'(?s)column "rsik" does not exist.*LINE 1'):
        printed("select rsik from predictions")


def test_a_saved_query_may_begin_with_a_byte_order_mark_but_must_be_utf_8(database_url, monkeypatch):
    def run(encoding):
        saved = "select 'é' as name".encode(encoding)
        return CliRunner().invoke(app, ["sql", "-", "--format", "csv"], input=saved, catch_exceptions=False).stdout

    monkeypatch.setenv("FORESHOCK_DATABASE_URL", database_url)
    assert run("utf-8-sig") == "name\né\n"
    for encoding, place in (("latin-1", 9), ("utf-16", 1)):
        with pytest.raises(ForeshockError, match=f"not UTF-8 text, at character {place}"):
            run(encoding)


def test_an_empty_answer_has_its_header(printed):
    assert printed("select job, task from attempts;") == "job,task\n"
    assert printed("select job from attempts", "table").endswith("(0 rows)\n")
    assert json.loads(printed("select job from attempts", "json")) == []


def test_csv_keeps_text_from_becoming_a_formula(printed):
    assert printed("select '=1+1' a, '-1' b, -2.5 c, 'x,%y' d, null e") == 'a,b,c,d,e\n\'=1+1,-1,-2.5,"x,%y",\n'
    assert printed(r"select E'a\r=1+1' a, E'b\r\n' b") == 'a,b\n"a\r=1+1","b\r\n"\n'


def test_json_keeps_types(printed):
    query = """select 1 a, 0.5::real b, 'NaN'::real c, true d, '{"k": [1]}'::jsonb e, null f, '7' g,
        '2011-05-01 23:00Z'::timestamptz h"""
    expected = {
        "a": 1,
        "b": 0.5,
        "c": "NaN",
        "d": True,
        "e": {"k": [1]},
        "f": None,
        "g": "7",
        "h": "2011-05-01T23:00:00Z",
    }
    assert json.loads(printed(query, "json")) == [expected]


def test_a_table_passes_no_terminal_command_on(printed):
    assert "\x1b" not in printed("select e'\\x1b[2J' as job", "table")
    assert printed("select generate_series(1, 2000)", "table").endswith("(2,000 rows)\n")
