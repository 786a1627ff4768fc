"""The console in Chromium."""

import re
import threading
from contextlib import contextmanager

import psycopg
import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from replay.simulator import simulate
from tests.console.browser import announced, chromium, chromium_path
from tests.console.cluster import MARKUP, TASK, add_alert, console, refusing

pytestmark = pytest.mark.skipif(not chromium_path(), reason="Chromium is not on the PATH")
PATIENCE_MS = 120_000
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def tab(browser):
    """Fails the test if a script fails, the page's policy is broken, or anything is asked of another site."""
    page, faults, sites = browser.new_page(), [], set()
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", faults.append)
    page.on("console", lambda said: said.type == "error" and "Failed to load" not in said.text and faults.append(said))
    page.on("request", lambda request: sites.add(request.url.split("/")[2]))
    yield page
    page.close()
    assert (faults, len(sites)) == ([], 1)


@contextmanager
def served(app, port=0):
    server = make_server("127.0.0.1", port, app, threaded=True)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()
        server.server_close()


def test_from_an_alert_to_its_task_during_a_replay(tab, site, tmp_path):
    simulate(tmp_path / "trace", tasks=200, hours=24)
    with site.running("up", console_address="127.0.0.1:0", console_token="open sesame", partitions=1) as up:
        tab.goto(announced(up))
        tab.get_by_label("Token").fill("open sesame")
        tab.keyboard.press("Enter")
        expect(tab.locator("h1")).to_have_text("No cluster yet")
        with site.running("replay", tmp_path / "trace", "--speed", 400, "--no-learn", partitions=1) as replay:
            tab.locator("#open-alerts").get_by_role("link", name=re.compile("Crash loop")).first.click()
            expect(tab.locator("h1")).to_have_text("Crash loop")
            alert = tab.url.rpartition("/")[2]
            job, tasks = site.rows("select job, evidence -> 'sample_tasks' from alerts where id = %s", alert)[0]
            expect(tab.locator("#verdict")).to_contain_text(f"job {job}")
            tab.locator("#tasks").get_by_role("link", name=tasks[0], exact=True).click()
            expect(tab.locator("h1")).to_have_text(f"Task {tasks[0]}")
            expect(tab.locator("#runs")).to_contain_text("Failed")
            expect(tab.locator("#runs-over-time .legend")).to_contain_text("Failed")
            expect(tab.locator("#risk-over-time")).to_contain_text("The chance that the run under way")
            clock = tab.locator(".clock")
            expect(clock).to_contain_text("Simulated data")
            expect(clock).not_to_have_text(clock.text_content())
            assert replay.poll() is None
        assert "sesame" not in up.log.read_text() + tab.url
        assert "Traceback" not in up.log.read_text()


def press_tab_until(tab, text):
    for _ in range(60):
        tab.keyboard.press("Tab")
        if text in tab.evaluate("document.activeElement.textContent"):
            return
    pytest.fail(f"the keyboard never reached {text}")


def test_by_keyboard_on_a_narrow_screen_with_awkward_names(tab, client):
    tab.set_viewport_size({"width": 360, "height": 2000})
    with served(client.application) as base:
        tab.goto(f"{base}/alerts")
        for link, heading in (
            ("Skip to the content", "Open alerts"),
            ("Crash loop · job", "Crash loop"),
            (TASK, f"Task {TASK}"),
        ):
            press_tab_until(tab, link)
            tab.keyboard.press("Enter")
            expect(tab.locator("h1")).to_have_text(heading)
            assert tab.evaluate("document.documentElement.scrollWidth") <= 360
        expect(tab.locator("#runs-over-time .ytick")).to_have_text(re.compile("@node </scr"))
        assert tab.locator("b, a[href='/trap']").count() == 0
        tab.keyboard.press("/")
        tab.keyboard.type("web 17\n")
        expect(tab.locator("#tasks")).to_contain_text("17")


def test_a_lane_has_its_own_name_where_ids_are_small_numbers(tab, client):
    tab.set_viewport_size({"width": 1000, "height": 1500})
    with served(client.application) as base:
        tab.goto(f"{base}/job?job=web")
        labels = tab.locator("#runs-over-time .ytick")
        expect(labels).to_have_count(9)
        drawn = sorted(labels.all(), key=lambda label: label.bounding_box()["y"])
        listed = tab.locator("#tasks a.task").all_text_contents()
        assert [label.text_content() for label in drawn] == [task for task in listed if task != "waiting"]


def test_updates_disturb_nothing_and_say_when_they_stop(tab, postgres, filled):
    tab.set_viewport_size({"width": 1000, "height": 500})
    with console(filled) as app, psycopg.connect(filled, autocommit=True) as database:
        with served(app) as base:
            tab.goto(f"{base}/alerts")
            tab.locator("#worst-first summary").click()
            tab.get_by_role("searchbox").fill("half a na")
            row = tab.locator("li[data-key=stuck_pending]")
            row.get_by_role("link").focus()
            row.evaluate("row => getSelection().selectAllChildren(row.querySelector('p'))")
            place = row.bounding_box()["y"]
            try:
                add_alert(filled, "fresh", severity="critical", tasks=9)
                database.execute("update foreshock_data.alerts set tasks = 5 where id = 'stuck_pending'")
                expect(tab.locator("li[data-key=fresh]")).to_be_attached()
                expect(tab.locator(".alerts li").nth(3)).to_have_attribute("data-key", "stuck_pending")
            finally:
                database.execute("delete from foreshock_data.alerts where id = 'fresh'")
                database.execute("update foreshock_data.alerts set tasks = 1 where id = 'stuck_pending'")
            expect(tab.locator("li[data-key=fresh]")).to_have_count(0)
            expect(tab.locator(".alerts li").nth(3)).not_to_have_attribute("data-key", "stuck_pending")
            expect(row.get_by_role("link")).to_be_focused()
            expect(tab.locator("#worst-first pre")).to_be_visible()
            expect(tab.get_by_role("searchbox")).to_have_value("half a na")
            assert f"Trouble stuck_pending {MARKUP}" in tab.evaluate("getSelection().toString()")
            assert abs(row.bounding_box()["y"] - place) < 2
            with refusing(postgres, filled):
                expect(tab.get_by_role("alert")).to_contain_text("does not answer")
            expect(tab.get_by_role("alert")).to_have_text("")
        expect(tab.get_by_role("alert")).to_contain_text("The connection to the console is lost")
        expect(row).to_be_attached()
        with served(app, int(base.rpartition(":")[2])):
            expect(tab.locator("#live")).to_have_text("Updating")
