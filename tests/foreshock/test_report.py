"""`foreshock report`."""

import csv
import json
import random
import re
import shlex
import uuid
from html.parser import HTMLParser

import plotly.graph_objects as go
import pytest
from psycopg.conninfo import make_conninfo
from typer.testing import CliRunner

from foreshock.cli import app
from foreshock.report import wording
from foreshock.report.page import page
from foreshock.report.sections import SECTIONS, policies, resources
from foreshock.report.snapshot import snapshot
from foreshock.report.subject import find_subject
from foreshock.report.survey import survey
from records.codes import ENDS, EventType, Kind, Tier
from records.errors import ForeshockError
from replay.simulator.tables import PLATFORM_NAMES
from storage import clusters
from storage.analysts import add_analyst
from storage.database import Database
from storage.migrate import migrate
from tests import stored as storing
from tests.sites import new_database
from tests.story import EPOCH_US, Story

ODD = "</script><b>it's</b> 100% \\ {x} &amp; $(x)"
WITHOUT_NEIGHBOURS = [section for section in SECTIONS if section.title != "Neighbours"]
"""These need CPI, and have tests of their own."""


def store(database, story, name):
    storing.store(database, story, name)
    clusters.begin_at(database, clusters.named(database, name), EPOCH_US)


def add_machine(story, machine, platform="p1"):
    named = {"time_us": story.now_us, "machine": machine}
    size = {"cpu_capacity": 10.0, "memory_capacity": 8.0}
    story.rows.append({"kind": Kind.MACHINE, "type": EventType.ADD, "platform": platform, **size, **named})
    story.rows.append({"kind": Kind.ATTRIBUTE, "attribute": platform, "value": machine, **named})
    return story


def busy_story(name=str, jobs=8):
    """Job 0 crashes 12 times. Every other even job fails once, over its memory, and then finishes like the odd ones."""
    story = add_machine(add_machine(Story(), name("m0"), name("p")), name("m1"), name("p"))
    for number in range(jobs):
        story.about("0", job=name(f"job{number}"), owner=name(f"owner{number % 2}"), machine=name("m0"))
        story.job(EventType.SCHEDULE, max_per_machine=1, max_per_switch=2, vertical_scaling=1, tier=Tier.BATCH)
        asked = {"priority": number, "tier": Tier.BATCH, "scheduling_class": number % 3, "disk_request": 1.0}
        if number == 0:
            story.crash(11).start().use(memory=0.2).fail().job(EventType.FAIL)
            continue
        if number % 2:
            story.start(**asked).wait(60).event(EventType.EVICT).wait(2)
        else:
            story.start(**asked).use(memory=1.5).fail().wait(2)
        story.start(machine=name(f"m{number % 4 // 2}"), **asked).use(memory=0.4, seconds=3600).use(memory=0.5)
        story.finish().job(EventType.FINISH)
    return story


@pytest.fixture(scope="module")
def url(postgres):
    with new_database(postgres) as url:
        yield url


@pytest.fixture(scope="module")
def database(url):
    database = Database(url)
    store(database, busy_story(), "busy")
    yield database
    database.engine.dispose()


@pytest.fixture
def run(url, database, monkeypatch, tmp_path):
    monkeypatch.setenv("FORESHOCK_DATABASE_URL", url)
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def panels(found):
    return {panel.title: panel for _, panels in found.sections for panel in panels}


class Page(HTMLParser):
    """`texts` has, for each tag, the text that comes straight after it."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], {}
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        self.texts.setdefault(tag, []).append("")
        self.open = tag

    def handle_endtag(self, tag):
        self.open = None

    def handle_data(self, data):
        if getattr(self, "open", None):
            self.texts[self.open][-1] += data


def test_the_findings_give_the_storys_numbers(database):
    findings = " ".join(said for panel in panels(survey(database, "busy")).values() for said in panel.findings)
    for expected in (
        "The records hold 8 jobs with 8 tasks.",
        "Of 8 jobs, 8 ended: 87.5% finished and 12.5% failed or were lost.",
        "15 of 26 ended runs failed or were lost (57.7%). They held 0.789 core-hours of CPU",  # 2 x (220 + 1,200) s
        "One job, job0, accounts for 36.6% of the CPU time held by failed runs, in 12 failures.",
        "1 killer task (25% of those that failed) had 80% of all 15 failures. The worst failed 12 times.",
        "3 in 3 failed rather than finished (100%), against 12.5% of the rest",
        "Of 14 restarts after a failure, 85.7% were on the same machine.",
        "“cap at 1 resubmission”. It would have saved 10 schedulings (38.5%)",
        "No machine, of 2 with ended runs,",
        "which includes no effect",
    ):
        assert expected in findings


def test_every_chart_is_valid_and_has_titled_axes(database):
    for panel in panels(survey(database, "busy", WITHOUT_NEIGHBOURS)).values():
        assert panel.figures, panel.missing
        for figure in map(go.Figure, panel.figures):
            assert figure.data and figure.layout.xaxis.title.text and figure.layout.yaxis.title.text, panel.title


def test_the_page_stands_alone_and_names_stay_text(database, run, tmp_path):
    store(database, busy_story(lambda name: ODD + name), ODD)
    run("report", ODD, "--out", "out.html")
    html = (tmp_path / "out.html").read_text(encoding="utf-8")
    parsed = Page(html)
    assert parsed.texts["h1"] == [f"Cluster {ODD}"] and parsed.texts["h2"][0] == "Findings"
    assert any(f"One job, {ODD}job0," in text for text in parsed.texts["li"])
    assert "b" not in parsed.texts and html.count("* plotly.js v") == 1
    anchors = [f"#{attributes['id']}" for _, attributes in parsed.elements if "id" in attributes]
    assert len(anchors) == len(set(anchors))
    for _, attributes in parsed.elements:
        assert "src" not in attributes and attributes.get("href", "#findings") in anchors
    figures = json.dumps([json.loads(text) for text in parsed.texts["script"][:-2]])
    assert "&lt;b&gt;it's&lt;/b&gt; 100% \\\\ {x} &amp;amp; $(x)job0" in figures
    assert "<b>" not in figures and "</script" not in figures

    for panel, shown in zip(panels(survey(database, ODD)).values(), parsed.texts["code"][:-1], strict=True):
        if panel.language == "SQL":
            columns, *rows = csv.reader(run("sql", shown, "--format", "csv").splitlines())
            assert (columns, len(rows)) == (list(panel.rows), len(panel.rows)), panel.title
        else:
            prices = json.loads(run(*shlex.split(shown)[1:]))["prices"]
            assert [price["schedulings_saved"] for price in prices] == list(panel.rows["schedulings_saved"])


def sparse_story(seed):
    """A few records of some kinds only, in which any amount may be unknown or 0."""
    rng, story = random.Random(seed), Story()
    amounts = rng.choice([[None], [0.0], [None, 0.0, 0.5, 2e9]])

    def some(*names):
        return {name: rng.choice(amounts) for name in names}

    acts = [
        lambda: story.start(**some("cpu_request", "memory_request")).wait(rng.choice([0, 30])).event(rng.choice(ENDS)),
        lambda: story.start(**some("cpu_request", "memory_request")).use(**some("cpu", "memory")).fail(),
        lambda: story.use(**some("cpu", "memory")),
        lambda: story.event(rng.choice([EventType.SUBMIT, *ENDS]), alloc_set=rng.random() < 0.5),
        lambda: story.job(rng.choice([EventType.SCHEDULE, *ENDS]), alloc_set=rng.random() < 0.5),
    ]
    for act in rng.choices(rng.sample(acts, rng.randint(1, 3)), k=rng.choice([1, 30])):
        story.about(job=rng.choice("ab"), owner=rng.choice([None, "ana"]), machine=rng.choice([None, "m1"]))
        act().wait(rng.choice([0, 400]))
    return story


@pytest.mark.parametrize("seed", range(6))
def test_whatever_a_trace_lacks_each_chart_is_drawn_or_says_what_is_missing(database, seed):
    store(database, sparse_story(seed), f"sparse{seed}")
    for panel in panels(survey(database, f"sparse{seed}")).values():
        assert panel.figures or panel.missing, panel.title
        assert all(figure["data"] for figure in panel.figures), panel.title
        assert not re.search(r"\b(nan|inf)\b| None", "\n".join(panel.findings)), panel.findings


def test_a_cluster_without_records_has_no_findings(database):
    clusters.ensure(database, "empty", "live", "UTC", 1)
    found = survey(database, "empty")
    assert all(panel.missing and not panel.findings and not panel.figures for panel in panels(found).values())
    assert page(found).count("No findings.") == 5


def test_ratios_are_not_drawn_if_only_failures_have_usage(database):
    store(database, Story().start().use().fail().start("1").finish(), "lopsided")
    panel = panels(survey(database, "lopsided"))["Failure ratio by memory decile"]
    assert not panel.figures and "No run that finished has a usage window" in panel.missing[0]


def test_every_query_sees_one_snapshot_and_none_can_write(database):
    store(database, busy_story(), "changing")
    charts = [*resources.CHARTS, *policies.CHARTS]
    with snapshot(database) as stored:
        subject = find_subject(stored, "changing")
        before = [chart.answer(stored, subject) for chart in charts]
        with database.connect() as writer:
            for table in ("totals", "task_events", "progress"):
                writer.execute(f"DELETE FROM foreshock_data.{table} WHERE cluster = 'changing'")
        assert all(panel.figures for panel in before)
        assert [chart.answer(stored, subject).figures for chart in charts] == [panel.figures for panel in before]
    with pytest.raises(ForeshockError, match="read-only"), snapshot(database) as stored:
        stored.rows("DELETE FROM foreshock_data.totals")


def test_the_size_is_bounded(database):
    sizes = []
    for days in (100, 300):
        story = Story()
        for day in range(days):
            add_machine(story, f"m{day}", f"p{day}").about(job=f"j{day}", owner=f"o{day}", machine=f"m{day}")
            story.start(priority=day).use(seconds=60).fail()
        for day in range(days):
            add_machine(story.wait(hours=24), "m0").job(EventType.SUBMIT, f"j{day}")
        store(database, story, f"days{days}")
        sizes.append({title: len(panel.rows) for title, panel in panels(survey(database, f"days{days}")).items()})
    assert all(size.pop("Usage by hour of the day") <= 24 for size in sizes)
    assert sizes[0] == pytest.approx(sizes[1], rel=0.02)


def test_the_simulators_data_is_called_simulated_under_any_name(database):
    store(database, add_machine(Story(), "m", PLATFORM_NAMES[0].as_py()).start(), "renamed")
    assert "Simulated data." in page(survey(database, "renamed", sections=[]))
    assert "Simulated data." not in page(survey(database, "busy", sections=[]))


def test_an_analyst_gets_all_but_the_policies(database, url):
    name = uuid.uuid4().hex
    analyst = Database(make_conninfo(url, user=name, password=add_analyst(database, name)))
    lacking = [
        panel.missing for panel in panels(survey(analyst, "busy", WITHOUT_NEIGHBOURS)).values() if not panel.figures
    ]
    analyst.engine.dispose()
    assert lacking == [["Pricing policies needs the tables behind the views, which this login may not read."]]


def test_the_only_cluster_is_chosen_and_mistakes_are_named(database_url, run, monkeypatch, tmp_path):
    monkeypatch.setenv("FORESHOCK_DATABASE_URL", database_url)
    with pytest.raises(ForeshockError, match="Cannot read Foreshock's data"):
        run("report")
    migrate(database := Database(database_url))
    with pytest.raises(ForeshockError, match="Nothing is stored yet"):
        run("report")
    clusters.ensure(database, "one", "live", "UTC", 1)
    assert "Wrote the report on one to report.html" in run("report")
    clusters.ensure(database, "two", "live", "UTC", 1)
    database.engine.dispose()
    for arguments, message in {
        (): "Choose a cluster to report on: one, two.",
        ("three",): "no cluster named 'three'",
        ("one", "--out", "nowhere/out.html"): "a folder that exists",
    }.items():
        with pytest.raises(ForeshockError, match=message):
            run("report", *arguments)
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_wording_does_not_round_a_claim_into_another():
    assert [*map(wording.percent, (0, 1e-5, 0.25, 0.99999, 1))] == ["0%", "under 0.1%", "25%", "over 99.9%", "100%"]
    assert [*map(wording.amount, (0, 1.234e-5, 2.5, 12345.6, 2.5e9))] == [
        "0",
        "0.0000123",
        "2.5",
        "12,346",
        "2.5 billion",
    ]
    # With one success and one failure added to each side: 0.7 - 0.3, give or take 1.96 x sqrt(2 x 0.21 / n).
    assert wording.difference(69, 98, 29, 98).endswith("+27.3 to +52.7 points")
    assert wording.difference(6, 8, 2, 8).endswith("-0.2 to +80.2 points, which includes no effect")
