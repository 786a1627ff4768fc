"""How long each page of the console takes to load, with a storm and 50 million predictions stored.

python -m bench.console --storm TRACE [--millions 50] [--database-url URL]
"""

import random
import statistics
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

import typer
from playwright.sync_api import Browser

from bench import queries, rig
from foreshock.console.pages.workload import PARTS
from storage.tables import alerts
from tests.console.browser import COMPLETE, announced, chromium
from tests.sites import Site

LOADS, UPDATES = 5, 10
TIMES_MS = "performance.getEntriesByType('navigation').map(n => [n.responseEnd - n.requestStart, n.loadEventEnd])[0]"
DRAWN = """[...document.querySelectorAll('figure')]
    .every(figure => figure.getBoundingClientRect().top > innerHeight || figure.querySelector('svg'))"""


def main(
    storm: Annotated[Path | None, typer.Option(help="Google's 2011 trace around job 6336594489.")] = None,
    millions: Annotated[int, typer.Option(help="Simulated predictions to store.")] = 50,
    database_url: Annotated[str | None, typer.Option(help="Keep the data here, and reuse what it holds.")] = None,
) -> None:
    with ExitStack() as stack:
        site = stack.enter_context(rig.scratch_site())
        site = replace(site, database_url=database_url or site.database_url)
        stored = site.value("select to_regclass('clusters')") and site.value("select array_agg(cluster) from clusters")
        if storm and "storm" not in (stored or ()):
            site.run("run", storm, "--cluster", "storm", "--no-learn")
        if queries.CLUSTER not in (stored or ()):
            queries.load(site.database_url, millions)
        base = announced(stack.enter_context(site.running("console", console_address="127.0.0.1:0")))
        browser = stack.enter_context(chromium())
        for cluster, records in site.rows("select cluster, records from clusters order by cluster desc"):
            print(f"{cluster}: {records:,} records. Times are in ms.")
            header = ["Page", "First answer", "First load", "Later answers", "Later loads", "All shown, first time"]
            rig.print_table(header, _measure(browser, base, _pages(site, cluster)))
        delays_ms = _update_delays_ms(browser, base, site)
        print(f"A change shows after {statistics.median(delays_ms):,.0f} ms, at worst {max(delays_ms):,.0f}.")
    print(rig.load())


def _pages(site: Site, cluster: str) -> dict[str, str]:
    """Takes the job with the most failures, or else one at random, which is then unlikely to be in memory."""
    alert, job, (task, *_) = site.rows(
        """select id, job, evidence -> 'sample_tasks' from alerts where cluster = %s and job is not null
        order by (evidence ->> 'failures')::int desc nulls last, random() limit 1""",
        cluster,
    )[0]
    machine = site.value("select machine from attempts where (cluster, job) = (%s, %s) limit 1", cluster, job)

    def page(path: str, **values: str) -> str:
        return f"/{path}?{urlencode({'cluster': cluster, **values})}"

    return {
        "Clusters": "/",
        "Overview": page("overview"),
        "Alerts": page("alerts", state="resolved"),
        f"Job {job}": page("job", job=job),
        "Alert": f"/alerts/{alert}",
        "All tasks": page("tasks", job=job),
        "Task": page("task", job=job, task=task),
        "Machine": page("machine", machine=machine),
        "Search": page("search", q=job),
        **{f"Workload: {title}": page("workload", part=part) for part, title in PARTS.items()},
        "Models": page("models"),
    }


def _measure(browser: Browser, base: str, pages: dict[str, str]) -> list[list[str]]:
    """The browser has the styles and scripts already, as it does from the second page that anyone opens."""
    tab, rows = browser.new_page(viewport={"width": 1280, "height": 900}), []
    tab.goto(f"{base}/nowhere")
    tab.evaluate("fetch(document.querySelector('[data-plotly]').dataset.plotly).then(answer => answer.blob())")
    for name, address in pages.items():
        loads_ms, shown_ms = [], []
        for _ in range(1 + LOADS):
            began_s = time.perf_counter()
            if not tab.goto(base + address).ok:
                raise SystemExit(f"{address} failed: {tab.inner_text('main')}")
            loads_ms.append(tab.evaluate(TIMES_MS))
            tab.wait_for_selector(COMPLETE, timeout=1000 * rig.PATIENCE_S)
            while not tab.evaluate(DRAWN):
                time.sleep(0.02)
            shown_ms.append(1000 * (time.perf_counter() - began_s))
            tab.goto(f"{base}/nowhere")  # so that clearing this page away is not counted against the next
        later_ms = map(statistics.median, zip(*loads_ms[1:], strict=True))
        rows.append([name, *(f"{ms:,.0f}" for ms in (*loads_ms[0], *later_ms, shown_ms[0]))])
    tab.close()
    return rows


def _update_delays_ms(browser: Browser, base: str, site: Site) -> list[float]:
    """Rewords the open alerts, at moments that do not follow the page's own beat."""
    tab, delays_ms = browser.new_page(), []
    tab.goto(f"{base}/overview?cluster={queries.CLUSTER}")
    for _ in range(UPDATES):
        time.sleep(random.random())
        said = f"Made up at {time.time()}."
        site.rows(f"update {alerts} set summary = %s where cluster = %s and resolved_at is null", said, queries.CLUSTER)
        began_s = time.perf_counter()
        while said not in tab.inner_text("#verdict"):
            time.sleep(0.02)
        delays_ms.append(1000 * (time.perf_counter() - began_s))
    tab.close()
    return delays_ms


if __name__ == "__main__":
    rig.run(main)
