"""A small stored cluster whose names are as awkward as names can be, with an alert of every kind."""

import html
import re
import time
from contextlib import closing, contextmanager

import psycopg
from psycopg.types.json import Jsonb

from foreshock.console.app import create_app
from foreshock.console.reader import Reader
from records.codes import EventType
from storage import clusters
from storage.database import Database
from tests.stored import store
from tests.story import EPOCH_US, Story

MARKUP = "</script><b>bold</b><a href='/trap'>"
CLUSTER = f"prod/{MARKUP}"
JOB = f"ns/../{MARKUP}?a=%41&b#c é\\ {{job}} %s'"
TASK = f"=1+1/{MARKUP}"
MACHINE = f"@node {MARKUP}"
OWNER = f"+ana{MARKUP}"
GIB = 2**30

_NEIGHBOUR = {"job": "web", "task": "0", "online": True}
_SIMILAR = [{"fail": 0, "finish": 0, "other": 0}, {"fail": 7, "finish": 1, "other": 2}]
EVIDENCE = {
    "crash_loop": (f"job/{JOB}", {"failures": 4, "wasted_memory_hours": 3 * GIB, "sample_tasks": [TASK]}),
    "failure_risk": ("job/web", {"risk": 0.9, "similar_runs": _SIMILAR}),
    "memory_exhaustion": ("job/web", {"minutes_left": 12.0, "memory_share": 0.91, "sample_tasks": ["0"]}),
    "stuck_pending": ("job/web", {"last_reason": "ImagePullBackOff", "sample_tasks": ["waiting"]}),
    "interference": (
        f"machine/{MACHINE}",
        {"victims": [_NEIGHBOUR | {"cpi": 2.5}], "suspects": [{"job": JOB, "task": TASK, "online": False, "cpu": 4}]},
    ),
    "machine_failures": (f"machine/{MACHINE}", {"owners": 4, "expected_owners": 0.2, "sample_jobs": [JOB, "gone"]}),
    "source_silent": (f"cluster/{CLUSTER}", {"last_record_at": "2024-10-04T00:30:00Z"}),
    "from_the_future": ("rack/7", {"odd_share": 0.25, MARKUP: {"a": [1, None]}, "parts": [{"x": 1}, {"": MARKUP}]}),
}


def fill(url):
    sizes = {"cpu_request": 0.5, "memory_request": GIB, "memory_limit": 2 * GIB}
    story = Story().about(job="old").job(EventType.SCHEDULE, program="p").job(EventType.FAIL, program="p")
    story.about(job=JOB, owner=OWNER, machine=MACHINE).job(EventType.SCHEDULE, job_name=MARKUP, program="p")
    story.crash(4, TASK, reason=f"-OOM {MARKUP}", exit_code=137)
    story.about(job="web", owner="bob").event(EventType.SUBMIT, "waiting").start("..", **sizes).finish()
    for task in range(30):
        story.start(task, **sizes)
    for window in range(4):
        story.about("0").use(memory=GIB * (1 + window / 4), cpu=0.25)
    database = Database(url)
    store(database, story, CLUSTER)
    clusters.begin_at(database, clusters.named(database, CLUSTER), EPOCH_US)
    database.engine.dispose()
    with psycopg.connect(url, options="-c search_path=foreshock_data") as connection:
        connection.execute("insert into jobs select distinct cluster, job, owner, 0, 0 from public.events")
        connection.execute("update task_events set model_id = 1, risk = 0.75 where type = %s", [EventType.SCHEDULE])
        connection.execute(
            """update usage set model_id = 1, risk = 0.6, next_cpu_avg = 0.3,
            next_memory_peak = memory_peak + 0.2 * 2^30, memory_bound = 2 * memory_peak"""
        )
        connection.execute(
            "insert into riskiest (cluster, partition, job, task, risk) values (%s, 0, 'web', '0', 0.6)", [CLUSTER]
        )
        connection.execute(
            """insert into machine_windows (cluster, machine, time, tasks, online_cpu, slowdown,
                tenant_job, tenant_task, tenant_online, tenant_cpu, tenant_cpi, tenant_cpi_threshold)
            select cluster, machine, time, 2, 1, 1.5, %s, %s, '{t,f}', '{0.25,4}', '{2.5,NaN}', '{2,NaN}' from usage""",
            [["web", JOB], ["0", TASK]],
        )
    for kind, (subject, evidence) in EVIDENCE.items():
        add_alert(url, kind, kind, subject, evidence, "critical" if kind == "crash_loop" else "warning")


def add_alert(url, alert, kind="crash_loop", subject="job/web", evidence=None, severity="warning", tasks=1):
    job = subject.removeprefix("job/") if subject.startswith("job/") else None
    with psycopg.connect(url) as connection:
        connection.execute(
            """insert into foreshock_data.alerts
                (cluster, id, kind, subject, job, severity, opened_at, changed_at, tasks, summary, evidence)
            select cluster, %s, %s, %s, %s, %s, clock, clock, %s, %s, %s from clusters""",
            [alert, kind, subject, job, severity, tasks, f"Trouble {alert} {MARKUP}.", Jsonb(evidence or {})],
        )


@contextmanager
def console(database_url, token=None, url="http://localhost:8750"):
    with closing(Reader(database_url)) as reader:
        yield create_app(reader, url, token)


@contextmanager
def refusing(postgres, url):
    """Ends the console's sessions in the database, and lets no new one in for the length of the block."""
    name = url.rpartition("/")[2]
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(f"alter database {name} allow_connections false")
        admin.execute(
            """select pg_terminate_backend(pid, 30000) from pg_stat_activity
            where (datname, application_name) = (%s, 'foreshock console')""",
            [name],
        )
        try:
            yield
        finally:
            admin.execute(f"alter database {name} allow_connections true")


def complete(client, address, **query):
    """Returns the page once nothing is left to be worked out for it."""
    deadline_s = time.monotonic() + 120
    while 'data-every-s="0.5"' in (page := client.get(address, query_string=query or None, follow_redirects=True)).text:
        assert "Trying again" not in page.text and time.monotonic() < deadline_s, words(page)
        time.sleep(0.1)
    return page


def words(page):
    """Returns what a reader sees of the page."""
    shown = re.sub(r"<(script|pre)\b.*?</\1>", "", page.text, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", shown)).split())
