"""Is anything wrong? The list of clusters, and the overview of one."""

from flask import Blueprint, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from foreshock.console import charts
from foreshock.console.answers import ask
from foreshock.console.cluster import Cluster, choose_cluster, every_cluster
from foreshock.console.pages.alerts import ALERT_COLUMNS, WORST_FIRST
from foreshock.console.reader import query
from foreshock.report import figures as f

pages = Blueprint("overview", __name__)

STANDINGS = query(
    "standings",
    """
    SELECT cluster, count(id) FILTER (WHERE severity = 'critical') AS critical,
        count(id) FILTER (WHERE severity <> 'critical') AS warnings
    FROM clusters LEFT JOIN (SELECT * FROM alerts WHERE resolved_at IS NULL) a USING (cluster)
    GROUP BY cluster ORDER BY critical DESC, warnings DESC, cluster LIMIT {rows}
    """,
    rows=1000,
)
OPEN_ALERTS = query(
    "open-alerts",
    f"""
    SELECT {ALERT_COLUMNS},
        count(*) OVER () AS all_open, count(*) FILTER (WHERE severity = 'critical') OVER () AS all_critical
    FROM alerts WHERE cluster = {{cluster}} AND resolved_at IS NULL
    ORDER BY {WORST_FIRST} LIMIT {{rows}}
    """,
    rows=7,
)
RISKIEST_JOBS = query(
    "riskiest-jobs",
    """
    SELECT job, owner, task, risk
    FROM riskiest_jobs LEFT JOIN job_owners USING (cluster, job) WHERE cluster = {cluster}
    ORDER BY risk DESC, job LIMIT {rows}
    """,
    rows=6,
)
FAILURES = query(
    "failures",
    """
    SELECT window_start AS time, interval '5 minutes' AS step, runs, failed_runs, evicted_runs,
        failed_hours, failed_cpu_hours, failed_memory_hours
    FROM failure_windows
    WHERE cluster = {cluster}
        AND window_start > (SELECT clock FROM clusters WHERE cluster = {cluster}) - {rows} * interval '5 minutes'
    ORDER BY window_start
    """,
    rows=144,
    slow=True,
)


@pages.get("/")
def home() -> ResponseReturnValue:
    clusters = {row["cluster"]: Cluster.of(row) for row in every_cluster().rows}
    if len(clusters) == 1:
        return redirect(url_for(".overview", cluster=next(iter(clusters))))
    return render_template("clusters.html", clusters=clusters, standings=ask(STANDINGS))


@pages.get("/overview")
def overview() -> str:
    cluster = choose_cluster()
    failures = ask(FAILURES, cluster=cluster.name)
    alerts, riskiest = ask(OPEN_ALERTS, cluster=cluster.name), ask(RISKIEST_JOBS, cluster=cluster.name)
    rows = failures.rows
    last_hour = [row for row in rows if (cluster.seen - row["time"]).total_seconds() <= 3600]
    ends = {"failed_runs": ("Failed", f.RED), "evicted_runs": ("Evicted", f.GREY)}
    waste = {"failed_cpu_hours": ("CPU held by failed runs", f.ORANGE)}, cluster.units.cpu_hours
    if not any(row["failed_cpu_hours"] for row in rows):  # nothing was requested
        waste = {"failed_hours": ("Length of failed runs", f.ORANGE)}, "hours"
    return render_template(
        "overview.html",
        alerts=alerts,
        riskiest=riskiest,
        failures=failures,
        hour={name: sum(row[name] for row in last_hour) for name in ("runs", "failed_runs", "failed_cpu_hours")},
        failures_figure=rows and charts.stacks(rows, ends, "runs", cluster.seen),
        waste_figure=any(row["failed_runs"] for row in rows) and charts.stacks(rows, *waste, cluster.seen),
    )
