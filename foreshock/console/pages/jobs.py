"""The pages of a job, of the list of its tasks, and of one task."""

from flask import Blueprint, abort, render_template, request

from foreshock.console.answers import ask
from foreshock.console.cluster import Cluster, argument, choose_cluster, until
from foreshock.console.history import history
from foreshock.console.pages.alerts import ALERT_COLUMNS, WORST_FIRST
from foreshock.console.reader import Row, query
from foreshock.console.tasks import NOTABLE_TASKS, OF_JOB, STATES, TASKS, listed

pages = Blueprint("jobs", __name__)

JOB = query("job", f"SELECT * FROM jobs WHERE {OF_JOB}")
JOB_ALERTS = query(
    "job-alerts",
    f"""
    SELECT {ALERT_COLUMNS}, job IS NOT NULL AS own
    FROM alerts WHERE cluster = {{cluster}} AND (job = {{job}} OR job IS NULL AND (
        evidence -> 'sample_jobs' ? {{job}}
        OR jsonb_build_array(jsonb_build_object('job', {{job}}::text))
            <@ ANY (ARRAY[evidence -> 'victims', evidence -> 'suspects'])))
    ORDER BY resolved_at DESC, job IS NULL, {WORST_FIRST} LIMIT {{rows}}
    """,
    rows=5,
)
EVENTS = query(
    "task-events",
    f"""
    SELECT time, type, machine, reason, exit_code, before_trace
    FROM events WHERE {OF_JOB} AND task = {{task}} AND scope = 'task'
        AND time <= {{until}} AND NOT after_trace
    ORDER BY time DESC, array_position(ARRAY['schedule', 'enable', 'queue', 'submit'], type) LIMIT {{rows}}
    """,
    rows=8,
)
SIZE = query("job-size", f"SELECT tasks FROM job_profiles WHERE {OF_JOB}", slow=True)
WASTE = query("job-waste", f"SELECT * FROM job_waste WHERE {OF_JOB}", slow=True)
SIZING = query("recommended-request", f"SELECT * FROM right_sizing WHERE {OF_JOB}", slow=True)


def _find(cluster: Cluster) -> Row:
    name = argument("job")
    missing = f"The cluster “{cluster.name}” has no job “{name}”, or its first record is not stored yet."
    return ask(JOB, cluster=cluster.name, job=name).first or abort(404, missing)


@pages.get("/job")
def job() -> str:
    cluster = choose_cluster()
    found = _find(cluster)
    about = {"cluster": cluster.name, "job": found["job"]}
    notable, alerts = ask(NOTABLE_TASKS, after="", **about), ask(JOB_ALERTS, **about)
    past = notable.rows and history(cluster, found["job"], [row["task"] for row in notable.rows])
    # These come last, or they would take the warm sessions and the cores from what the page waits for.
    totals = {"size": ask(SIZE, **about), "waste": ask(WASTE, **about), "sizing": ask(SIZING, **about)}
    return render_template("job.html", job=found, alerts=alerts, tasks=notable, history=past, **totals)


@pages.get("/tasks")
def tasks() -> str:
    cluster = choose_cluster()
    found = _find(cluster)
    page = ask(TASKS, cluster=cluster.name, job=found["job"], after=request.args.get("after", ""))
    return render_template("tasks.html", job=found, tasks=page)


@pages.get("/task")
def task() -> str:
    cluster = choose_cluster()
    found, name = _find(cluster), argument("task")
    about = {"cluster": cluster.name, "job": found["job"]}
    past, events = history(cluster, found["job"], [name], until()), ask(EVENTS, task=name, until=until(), **about)
    if not (events.rows or past.usage.rows or "until" in request.args):
        abort(404, f"The job “{found['job']}” has no task “{name}”, or its records are older than what is kept.")
    state = ask(STATES, tasks=listed([name]), **about).first
    alerts, sizing = ask(JOB_ALERTS, **about), ask(SIZING, **about)
    return render_template(
        "task.html", job=found, task=state, history=past, events=events, alerts=alerts, sizing=sizing
    )
