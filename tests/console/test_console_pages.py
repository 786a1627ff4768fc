"""The pages, without a browser."""

import csv
import html
import io
import json
import re
from urllib.parse import parse_qs, urlsplit

import psycopg
import pytest

from foreshock.console.kinds import KINDS
from foreshock.console.reader import QUERIES
from records.broker import ALERT_KINDS
from storage import clusters
from storage.database import Database
from storage.migrate import migrate
from storage.query import ask
from tests.console.cluster import (
    CLUSTER,
    EVIDENCE,
    JOB,
    MACHINE,
    MARKUP,
    OWNER,
    TASK,
    add_alert,
    complete,
    console,
    words,
)


def links(page):
    return [html.unescape(address) for address in re.findall(r'<a [^>]*href="(/[^"]*)"', page.text)]


def figures(page):
    return [json.loads(found) for found in re.findall(r'<script type="application/json">(.*?)</script>', page.text)]


@pytest.fixture(scope="module")
def crawled(client):
    """Every page and export that links lead to, but for most of the plain tasks."""
    pages, waiting = {}, ["/", "/search?q=web", "/search?q=node"]
    while waiting:
        address = waiting.pop()
        if address not in pages and not re.search(r"task=[1-9]|job=gone", address):
            pages[address] = complete(client, address)
            waiting += links(pages[address])
    return pages


def test_every_link_leads_to_a_page(crawled):
    assert {address: words(page) for address, page in crawled.items() if page.status_code != 200} == {}
    paths = {urlsplit(address).path for address in crawled}
    assert paths >= {"/overview", "/alerts", "/job", "/tasks", "/task", "/machine", "/search", "/workload", "/models"}
    assert paths >= {f"/alerts/{kind}" for kind in EVIDENCE}


def test_any_id_survives_in_an_address(crawled):
    asked = [parse_qs(urlsplit(address).query) for address in crawled if address.startswith("/task?")]
    assert {(query["job"][0], query["task"][0]) for query in asked} >= {(JOB, TASK), ("web", "..")}


def test_names_stay_text_in_pages_and_charts(crawled):
    pages = [page for page in crawled.values() if page.mimetype == "text/html"]
    assert all("<b>" not in page.text and MARKUP in words(page) for page in pages)
    charts = json.dumps([figures(page) for page in pages])
    assert "&lt;b&gt;bold" in charts and "<b>" not in charts and "<a " not in charts


def test_no_cell_of_an_export_is_a_formula(crawled):
    exports = [page.text for page in crawled.values() if page.mimetype == "text/csv"]
    cells = {cell for text in exports for row in csv.reader(io.StringIO(text)) for cell in row}
    assert cells >= {JOB, f"'{TASK}", f"'{MACHINE}", f"'{OWNER}", f"'-OOM {MARKUP}"}
    assert [cell for cell in cells if re.match(r"[=+@]|-\D", cell)] == []


def test_an_export_goes_on_where_its_table_stops(client):
    page = complete(client, "/tasks", job="web")
    (export,) = [address for address in links(page) if address.startswith("/csv/")]
    assert page.text.count("<tr data-key") == 25
    tasks = [row["task"] for row in csv.DictReader(io.StringIO(client.get(export).text))]
    assert tasks == sorted(["..", "waiting", *map(str, range(30))])
    assert complete(client, links(page)[-1]).text.count("<tr data-key") == 7


def test_an_export_of_several_tasks_is_bounded_as_a_whole(client, monkeypatch):
    monkeypatch.setattr("foreshock.console.pages.exports.MOST_ROWS", 2)
    asked = {"cluster": CLUSTER, "job": "web", "tasks": '["3", "1", "2"]', "until": "infinity"}
    export = client.get("/csv/runs", query_string=asked).text
    assert [row["task"] for row in csv.DictReader(io.StringIO(export))] == ["3", "1"]


def test_the_sql_under_every_table_can_be_pasted(crawled, filled):
    shown = {
        html.unescape(text) for p in crawled.values() for text in re.findall(r"(?s)<pre.*?<code>(.*?)</code>", p.text)
    }
    own = {text[:60]: text for text in shown if any(text.startswith(q.text[:20]) for q in QUERIES.values())}
    assert len(own) > 15
    database, answered = Database(filled), 0
    for text in own.values():
        with ask(database.connect(), text) as answer:
            answered += bool(list(answer.rows))
    assert answered > 15


def test_the_overview_says_what_is_worst(client):
    said = words(complete(client, "/overview"))
    assert "1 critical alert and 7 warnings are open Start here: Trouble source_silent" in said
    assert said.index("No news from the cluster") < said.index("Crash loop") < said.index("Likely to fail")
    assert "too far behind to rely on" in said


def test_one_large_job_leaves_room_for_the_other_risky_ones(client, filled):
    with psycopg.connect(filled, autocommit=True) as connection:
        connection.execute(
            """insert into foreshock_data.riskiest (cluster, partition, job, task, risk, tie)
            select %s, 1, 'storm', n, 0.9 + n / 2000.0, n from generate_series(1, 100) n""",
            [CLUSTER],
        )
        try:
            assert "Job Risk storm Task 100 95% web Task 0 · bob 60%" in words(complete(client, "/overview?cluster="))
        finally:
            connection.execute("delete from foreshock_data.riskiest where job = 'storm'")


def test_a_job_s_own_alert_comes_before_one_that_only_names_it(client, filled):
    add_alert(filled, "named", "interference", "machine/m9", {"suspects": [{"job": "web"}, {"job": "old"}]}, "critical")
    try:
        own, named = (
            re.search(r'id="verdict">\s*<h2>(.*)</h2>', complete(client, "/job", job=job).text)[1]
            for job in ("web", "old")
        )
        assert (own, named) == ("Likely to fail", "Named in an alert about machine m9")
    finally:
        with psycopg.connect(filled) as connection:
            connection.execute("delete from foreshock_data.alerts where id = 'named'")


def test_a_task_that_never_started_shows_only_its_events(client):
    said = words(complete(client, "/task", job="web", task="waiting"))
    assert "Submitted" in said and "Runs over time" not in said


def test_failures_over_time_add_up_to_the_attempts(filled):
    with psycopg.connect(filled) as connection:
        windows = (
            "select sum(runs), sum(failed_runs), round(sum(failed_cpu_hours)::numeric * 3600) from failure_windows"
        )
        assert connection.execute(windows).fetchone() == (5, 4, 4 * 20 * 2)


def test_every_kind_of_alert_has_its_own_advice():
    assert KINDS.keys() == ALERT_KINDS.keys()


@pytest.mark.parametrize(
    ("alert", "expected"),
    [
        ("crash_loop", ["Memory wasted 3 GiB-hours", "A few times 3 0 0", "Earlier jobs of the same program"]),
        ("failure_risk", ["Risk of failing 90%", "Of the 10 past runs most like this one, 7 failed", "Most alike 7"]),
        ("memory_exhaustion", ["Time left 12 min", "Memory, of the limit 91%", "made 5 min ahead"]),
        ("stuck_pending", ["Last reason ImagePullBackOff", "waiting No start seen"]),
        ("interference", ["web 0 Online 2.5", f"{JOB} {TASK} Offline 4 cores"]),
        ("machine_failures", ["Owners affected 4", "Owners on an average machine 0.2", f"{JOB} {MARKUP} {OWNER}"]),
        ("machine_failures", [f"{JOB} {TASK} 4 4 Oct, 00:01:23 Failed -OOM {MARKUP}, exit code 137"]),
        ("source_silent", ["Last record 4 Oct, 00:30:00 UTC", "foreshock watch"]),
        ("from_the_future", ["From the future", "Odd share 25%", "a: 1,", "Parts"]),
    ],
)
def test_an_alert_shows_its_evidence(client, alert, expected):
    said = words(complete(client, f"/alerts/{alert}"))
    assert [text for text in expected if text not in said] == []


def test_a_task_shows_its_usage_against_its_limit(client):
    page = complete(client, "/task", job="web", task="0")
    assert "Running, with a risk of failing of 60%" in words(page)
    assert "Memory 87.5% of its limit" in words(page)
    assert "Asks for now 0.5 cores 1 GiB" in words(page)
    memory = figures(page)[1]
    lines = {trace["name"]: trace for trace in memory["data"]}
    assert memory["layout"]["yaxis"]["title"]["text"] == "GiB"
    assert [lines[name]["y"][-1] for name in ("Peak", "95% bound", "Limit", "Request")] == pytest.approx(
        [1.75, 3.5, 2, 1]
    )
    assert lines["Forecast"]["x"][0] == lines["Peak"]["x"][1]


def test_a_failed_task_says_why(client):
    assert f"Its latest run failed: -OOM {MARKUP}, exit code 137" in words(
        complete(client, "/task", job=JOB, task=TASK)
    )


def test_a_task_can_be_seen_as_it_was(client):
    runs = re.compile(r'id="runs".*?</table>', re.DOTALL)
    assert runs.search(complete(client, "/task", job=JOB, task=TASK).text)[0].count("exit code 137") == 4
    earlier = complete(client, "/task", job=JOB, task=TASK, until="2024-10-04T02:00:30+02:00")
    assert runs.search(earlier.text)[0].count("exit code 137") == 2
    assert "history up to 4 Oct 2024, 00:00:30 UTC" in words(earlier)


def test_a_machine_shows_its_tenants_and_who_is_slowed(client):
    said = words(complete(client, "/machine", machine=MACHINE))
    assert "web 0 Slowed Online 0.25 cores" in said
    assert "Suspects" in said
    assert "Nothing is known of this machine" in words(complete(client, "/machine", machine="none"))


def test_forecasts_stand_beside_the_plain_rule(client):
    said = words(complete(client, "/models"))
    assert "Too few runs have failed" in said
    assert "Peak memory 80% less error 51.2 MiB 256 MiB 3" in said
    assert "0.05 cores 0 cores 3" in said


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("WEB", "job=web"),
        ("bob", "job=web"),
        ("web 17", "task=17"),
        ("web/17", "task=17"),
        ("wait", "task=waiting"),
        ("@NODE", "machine="),
    ],
)
def test_search_finds(client, typed, found):
    assert any(found in address for address in links(complete(client, "/search", q=typed)))


def test_search_has_no_wildcards(client):
    assert "Nothing in this cluster matches" in words(complete(client, "/search", q="w_b%"))


@pytest.mark.parametrize(
    ("address", "status", "said"),
    [
        ("/alerts/none", 404, "There is no such alert"),
        ("/overview?cluster=none", 404, "There is no cluster named “none”"),
        ("/job?job=none", 404, "has no job “none”"),
        ("/task?job=web&task=none", 404, "has no task “none”"),
        ("/task?job=web", 400, "lacks its “task”"),
        ("/task?job=web&task=0&until=noon", 400, "“noon” is not a time"),
        ("/job?job=%00", 400, "null character"),
        ("/alerts?skip=" + "9" * 30, 400, "out of range"),
        ("/csv/tenants?cluster=a&machine=b&until=noon", 400, "noon"),
        ("/csv/none", 404, "There is no table"),
    ],
)
def test_a_wrong_address_says_what_is_wrong(client, address, status, said):
    page = client.get(address)
    assert page.status_code == status
    assert said in words(page)


def test_an_empty_database_says_what_to_do_at_each_stage(database_url):
    with console(database_url) as app:
        client = app.test_client()
        assert client.get("/healthz").status_code == 200
        assert client.get("/").status_code == 503
        assert "foreshock db migrate" in words(client.get("/"))
        migrate(database := Database(database_url))
        assert "No cluster yet" in words(client.get("/"))
        clusters.ensure(database, CLUSTER, "live", "UTC", 1)
        assert "Waiting for the first records" in words(complete(client, "/"))
        assert "Nothing has been predicted" in words(complete(client, "/models"))
        clusters.ensure(database, "other", "google-2019", "UTC", 1)
        assert "No cluster has an open alert" in words(complete(client, "/"))
