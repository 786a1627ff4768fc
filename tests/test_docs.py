"""The manual's links, names and examples that need no services. test_docs_commands.py runs the others."""

import json
import re

import pytest
import typer

from docs import generate
from foreshock import settings
from foreshock.cli import app
from foreshock.offline import Replay
from records.broker import ALERT_KINDS
from records.codes import EventType, Kind
from records.messages import AlertEvent, alert_event
from replay.formats import FORMATS
from streams.detectors import DETECTORS, Detectors
from tests.manual import PAGES, ROOT, anchors, blocks, page, prose
from tests.story import Story

each_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)


def test_the_reference_pages_are_current():
    assert [path.name for path, text in generate.pages().items() if path.read_text() != text] == []


def test_the_readme_lists_every_page_and_every_picture_is_shown():
    assert set(PAGES[1:]) == set((ROOT / "docs").glob("*.md"))
    text = "".join(map(prose, PAGES))
    assert [picture.name for picture in (ROOT / "docs").glob("*.png") if f"{picture.name})" not in text] == []


@pytest.mark.parametrize("path", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(path)):
        target = path.parent / name if name else path
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@each_page
def test_commands_that_the_text_mentions_exist_with_their_options(path):
    for mention in re.findall(r"`foreshock ([^`]+)`", prose(path)):
        command = typer.main.get_command(app)
        for word in mention.split():
            if re.match(r"--\w", word):
                assert word in {"--help", *(name for option in command.params for name in option.opts)}, mention
            elif hasattr(command, "commands") and word.islower():
                assert word in command.commands, mention
                command = command.commands[word]


@each_page
def test_variables_are_settings(path):
    named = {name.lower() for name in re.findall(r"FORESHOCK_([A-Z]+(?:_[A-Z]+)*)", path.read_text())}
    assert named <= {"config", "log", *settings.Settings.model_fields}


@pytest.mark.parametrize("text", blocks("toml"))
def test_toml_loads_as_settings(text, tmp_path, monkeypatch):
    (tmp_path / "foreshock.toml").write_text(text)
    monkeypatch.chdir(tmp_path)
    assert settings.load().model_fields_set


def test_every_kind_of_alert_and_every_format_has_its_row():
    assert [kind for kind in ALERT_KINDS if f"\n| `{kind}` |" not in prose(page("alerts"))] == []
    assert [name for name in FORMATS if f"\n| `{name}` |" not in prose(page("sources"))] == []


def test_the_sample_alert_has_exactly_the_fields_of_one():
    [text] = blocks("json", page("alerts"))
    assert AlertEvent.model_validate_json(text).model_dump(mode="json") == json.loads(text)


def example(name):
    [text] = [text for text in blocks("python", page("architecture")) if name in text]
    exec(text, defined := {"__name__": __name__})
    return defined[name]


def test_the_example_format_reads_its_file(tmp_path, monkeypatch):
    monkeypatch.setitem(FORMATS, "steps", example("FORMAT"))
    [text] = blocks("csv", page("architecture"))
    (tmp_path / "export.csv").write_text(text)
    records = [row for results in Replay(None).run_trace(tmp_path) for row in results.records.to_pylist()]
    assert [(row["time_us"], row["job"], row["task"], row["type"]) for row in records] == [
        (1_700_000_000_000_000, "nightly", "load", EventType.SCHEDULE),
        (1_700_000_060_000_000, "nightly", "load", EventType.FAIL),
    ]


def test_the_example_detector_alerts_across_a_checkpoint(monkeypatch):
    monkeypatch.setitem(DETECTORS, "machine_gone", example("MachineGone"))
    monkeypatch.setitem(ALERT_KINDS, "machine_gone", "A machine has left the cluster.")
    story = Story().start()
    for change in (EventType.REMOVE, EventType.ADD):
        story.wait(60).rows.append({"kind": Kind.MACHINE, "time_us": story.now_us, "type": change, "machine": "m2"})
    replay, alerts = Replay(None), []
    for row in range(len(story.rows)):
        alerts += [alert for results in replay.run([story.table().slice(row, 1)]) for alert in results.alerts]
        replay.held.detectors = Detectors.from_arrays(replay.held.detectors.arrays())
    assert [alert_event(alert, "lab", replayed=False).type for alert in alerts] == [
        "foreshock.alert.machine_gone.opened",
        "foreshock.alert.machine_gone.resolved",
    ]
