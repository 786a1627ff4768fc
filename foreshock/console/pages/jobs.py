"""The pages of a job, of the list of its tasks, and of one task."""

from flask import Blueprint, abort, render_template, request

from foreshock.console.answers import ask
from foreshock.console.cluster import Cluster, argument, choose_cluster, until
from foreshock.console.history import STATES, history, listed, states_of
from foreshock.console.pages.alerts import ALERT_COLUMNS, OPEN_FIRST
from foreshock.console.reader import Row, query

pages = Blueprint("jobs", __name__)

_JOB = "cluster = {cluster} AND job = {job}"
# Stepping from each id to the next reads one row a task, where DISTINCT would read all of a job's events.
_WALK = f"""WITH RECURSIVE walk (task) AS (
        SELECT {{after}}::text COLLATE "C"
        UNION ALL
        SELECT least(
            (SELECT task FROM events WHERE {_JOB} AND task > w.task AND scope = 'task'
                ORDER BY task LIMIT 1),
            (SELECT task FROM usage WHERE {_JOB} AND task > w.task ORDER BY task LIMIT 1))
        FROM walk w WHERE w.task IS NOT NULL
    ), next AS (SELECT task FROM walk WHERE task > {{after}} LIMIT {{rows}})"""

JOB = query("job", f"SELECT * FROM jobs WHERE {_JOB}")
JOB_ALERTS = query(
    "job-alerts",
    f"""
    SELECT {ALERT_COLUMNS}
    FROM alerts WHERE cluster = {{cluster}} AND (job = {{job}} OR job IS NULL AND (
        evidence -> 'sample_jobs' ? {{job}}
        OR jsonb_build_array(jsonb_build_object('job', {{job}}::text))
            <@ ANY (ARRAY[evidence -> 'victims', evidence -> 'suspects'])))
    ORDER BY {OPEN_FIRST} LIMIT {{rows}}
    """,
    rows=5,
)
NOTABLE_TASKS = query(
    "notable-tasks",
    f"""
    {_WALK}, named (task, place) AS (
        (SELECT jsonb_array_elements_text(evidence -> 'sample_tasks'), CASE WHEN resolved_at IS NULL THEN 1 ELSE 3 END
            FROM alerts WHERE {_JOB} ORDER BY resolved_at DESC LIMIT {{rows}})
        UNION ALL (SELECT task, 2 FROM riskiest_tasks WHERE {_JOB} ORDER BY risk DESC, task LIMIT {{rows}})
        UNION ALL (SELECT task, 4 FROM killer_tasks WHERE {_JOB} ORDER BY task LIMIT {{rows}})
        UNION ALL SELECT task, 5 FROM next
    ), chosen AS (SELECT task, min(place) AS place FROM named GROUP BY task ORDER BY 2, 1 LIMIT {{rows}})
    {states_of("chosen t")}
    ORDER BY t.place, failures DESC, t.task
    """,
    rows=10,
)
TASKS = query("tasks", f"\n    {_WALK}\n    {states_of('next t')}\n    ORDER BY t.task")
EVENTS = query(
    "task-events",
    f"""
    SELECT time, type, machine, reason, exit_code, before_trace
    FROM events WHERE {_JOB} AND task = {{task}} AND scope = 'task'
        AND time <= {{until}} AND NOT after_trace
    ORDER BY time DESC LIMIT {{rows}}
    """,
    rows=8,
)
SIZE = query("job-size", f"SELECT tasks FROM job_profiles WHERE {_JOB}", slow=True)
WASTE = query("job-waste", f"SELECT * FROM job_waste WHERE {_JOB}", slow=True)
SIZING = query("recommended-request", f"SELECT * FROM right_sizing WHERE {_JOB}", slow=True)


def _find(cluster: Cluster) -> Row:
    name = argument("job")
    missing = f"The cluster “{cluster.name}” has no job “{name}”, or its first record is not stored yet."
    return ask(JOB, cluster=cluster.name, job=name).first or abort(404, missing)


@pages.get("/job")
def job() -> str:
    cluster = choose_cluster()
    found = _find(cluster)
    about = {"cluster": cluster.name, "job": found["job"]}
    totals = {"size": ask(SIZE, **about), "waste": ask(WASTE, **about), "sizing": ask(SIZING, **about)}
    notable = ask(NOTABLE_TASKS, after="", **about)
    past = notable.rows and history(cluster, found["job"], [row["task"] for row in notable.rows])
    return render_template(
        "job.html", job=found, alerts=ask(JOB_ALERTS, **about), tasks=notable, history=past, **totals
    )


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
    sizing = ask(SIZING, **about)
    past, events = history(cluster, found["job"], [name], until()), ask(EVENTS, task=name, until=until(), **about)
    if not (events.rows or past.usage.rows or "until" in request.args):
        abort(404, f"The job “{found['job']}” has no task “{name}”, or its records are older than what is kept.")
    state = ask(STATES, tasks=listed([name]), **about).first
    alerts = ask(JOB_ALERTS, **about)
    return render_template(
        "task.html", job=found, task=state, history=past, events=events, alerts=alerts, sizing=sizing
    )
