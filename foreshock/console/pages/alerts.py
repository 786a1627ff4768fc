"""The list of a cluster's alerts, and the page of one: what is wrong, why, and what to do."""

from flask import Blueprint, abort, render_template, request

from foreshock.console import evidence, formats
from foreshock.console.answers import Answer, ask
from foreshock.console.cluster import LATEST, choose_cluster
from foreshock.console.history import history
from foreshock.console.reader import Row, query
from foreshock.console.sharing import OF_MACHINE, WINDOWS, Sharing
from foreshock.console.tasks import NOTABLE_TASKS, STATES, listed

pages = Blueprint("alerts", __name__)

ALERT_COLUMNS = "id, severity, kind, subject, owner, tasks, opened_at, changed_at, resolved_at, summary"
WORST_FIRST = "kind <> 'source_silent', severity <> 'critical', tasks DESC, opened_at DESC, id"
"""While a source is silent, no other alert can be trusted to be current."""

ALERTS = query(
    "alerts",
    f"""
    SELECT {ALERT_COLUMNS}
    FROM alerts WHERE cluster = {{cluster}} AND (resolved_at IS NULL) = {{open}} AND {{kind}} IN (kind, '')
    ORDER BY resolved_at DESC, {WORST_FIRST}
    LIMIT {{rows}} OFFSET {{skip}}
    """,
)
COUNTS = query(
    "alert-counts",
    """
    SELECT kind, count(*) - count(resolved_at) AS open, count(resolved_at) AS resolved
    FROM alerts WHERE cluster = {cluster} GROUP BY kind ORDER BY kind LIMIT {rows}
    """,
)
ALERT = query("alert", "SELECT * FROM alerts WHERE id = {id}")
ITEMS = query(
    "evidence",
    "SELECT item FROM alerts, jsonb_array_elements(evidence -> {key}::text) item WHERE id = {id} LIMIT {rows}",
)
SIMILAR_RUNS = query(
    "similar-runs",
    """
    SELECT fail AS failed, finish AS finished, other AS stopped
    FROM alerts, jsonb_to_recordset(evidence -> 'similar_runs') alike (fail int, finish int, other int)
    WHERE id = {id} AND fail + finish + other > 0 LIMIT {rows}
    """,
)
MACHINE_FAILURES = query(
    "failures-on-machine",
    f"""
    SELECT * FROM (
        SELECT DISTINCT ON (job, task) job, task, count(*) OVER (PARTITION BY job, task) AS failures,
            time, type AS outcome, reason, exit_code
        FROM events WHERE {OF_MACHINE} AND scope = 'task' AND type IN ('fail', 'lost') AND NOT after_trace
            AND time BETWEEN {{opened}}::timestamptz - interval '1 hour' AND {{until}}
        ORDER BY job, task, time DESC
    ) latest ORDER BY time DESC LIMIT {{rows}}
    """,
    slow=True,
)
ON_SUBJECT = query(
    "alerts-on-subject",
    f"""
    SELECT {ALERT_COLUMNS}
    FROM alerts WHERE cluster = {{cluster}} AND subject = {{subject}} AND id <> {{besides}}
    ORDER BY resolved_at DESC, {WORST_FIRST} LIMIT {{rows}}
    """,
    rows=5,
)
NAMED_JOBS = query(
    "named-jobs",
    """
    SELECT named.job, j.job_name, j.owner, j.started_at, j.before_trace, j.outcome, j.reason, j.exit_code
    FROM alerts a
    CROSS JOIN jsonb_array_elements_text(a.evidence -> 'sample_jobs') WITH ORDINALITY named (job, place)
    LEFT JOIN LATERAL (SELECT * FROM jobs WHERE cluster = {cluster} AND job = named.job LIMIT 1) j ON true
    WHERE a.id = {id} ORDER BY place LIMIT {rows}
    """,
)
RESTARTS = query(
    "restarts",
    """
    SELECT killer, sum(failed)::bigint AS failed, sum(finished)::bigint AS finished,
        sum(killed + evicted)::bigint AS stopped
    FROM rescheduling WHERE cluster = {cluster} AND cause <> 'evict'
    GROUP BY killer HAVING sum(restarts) > sum(unfinished) ORDER BY killer
    """,
    slow=True,
)
SAME_PROGRAM = query(
    "same-program",
    """
    SELECT job, time AS ended_at, type AS outcome, reason, exit_code
    FROM events
    WHERE cluster = {cluster} AND scope = 'job' AND type IN ('finish', 'fail', 'evict', 'kill', 'lost')
        AND program = (SELECT program FROM jobs WHERE cluster = {cluster} AND job = {job})
        AND job <> {job} AND time <= {until}
    ORDER BY time DESC LIMIT {rows}
    """,
    rows=5,
    slow=True,
)


@pages.get("/alerts")
def every() -> str:
    cluster = choose_cluster()
    is_open, kind = request.args.get("state") != "resolved", request.args.get("kind", "")
    skip = max(request.args.get("skip", 0, type=int), 0)
    alerts = ask(ALERTS, cluster=cluster.name, open=str(is_open).lower(), kind=kind, skip=skip)
    counts = ask(COUNTS, cluster=cluster.name).rows
    return render_template("alerts.html", alerts=alerts, counts=counts, is_open=is_open, chosen=kind, skip=skip)


@pages.get("/alerts/<id>")
def one(id: str) -> str:
    found = ask(ALERT, id=id)
    alert = found.first or abort(404, "There is no such alert. Its cluster may have been dropped.")
    cluster, facts = choose_cluster(alert["cluster"]), alert["evidence"]
    about = {"cluster": cluster.name, "id": id}
    until = formats.stamp(alert["resolved_at"]) if alert["resolved_at"] else None
    on_machine = about | {"machine": alert["machine"], "opened": formats.stamp(alert["opened_at"])}
    on_machine["until"] = until or LATEST
    # The evidence of an owner's alert is that of its first job.
    job = alert["job"] or (next(iter(facts.get("sample_jobs", [])), None) if "sample_tasks" in facts else None)
    named = [str(task) for task in reversed(facts.get("sample_tasks", []))]
    states = job and ask(STATES if named else NOTABLE_TASKS, job=job, tasks=listed(named), after="", **about)
    tasks = [row["task"] for row in states.rows] if states else []
    return render_template(
        "alert.html",
        alert=alert,
        found=found,
        job=job,
        until=until,
        same_program=job and ask(SAME_PROGRAM, job=job, until=formats.stamp(alert["opened_at"]), **about),
        tables=evidence_tables(alert),
        jobs=facts.get("sample_jobs") and ask(NAMED_JOBS, **about),
        states=tasks and states,
        restarts=alert["kind"] == "crash_loop" and ask(RESTARTS, **about),
        history=job and tasks and history(cluster, job, tasks, until or LATEST),
        sharing=alert["kind"] == "interference" and Sharing(cluster, ask(WINDOWS, **on_machine)),
        failures=alert["kind"] == "machine_failures" and ask(MACHINE_FAILURES, **on_machine),
        similar=facts.get("similar_runs") and ask(SIMILAR_RUNS, **about),
        others=ask(ON_SUBJECT, subject=alert["subject"], besides=id, **about),
    )


def evidence_tables(alert: Row) -> dict[str, Answer]:
    keys = [key for key, value in alert["evidence"].items() if evidence.is_table(value) and key != "similar_runs"]
    keys.sort(key=lambda key: key != "suspects")  # they are what one can act on
    return {key: ask(ITEMS, id=alert["id"], key=key) for key in keys}
