"""The page of a machine: who runs there, who is slowed and by whom, and what has failed there."""

from flask import Blueprint, render_template

from foreshock.console import charts
from foreshock.console.answers import ask
from foreshock.console.cluster import argument, choose_cluster, until
from foreshock.console.pages.alerts import ON_SUBJECT, evidence_tables
from foreshock.console.reader import query
from foreshock.console.sharing import OF_MACHINE, WINDOWS, Sharing
from foreshock.report import figures as f

pages = Blueprint("machine", __name__)

MACHINE = query("machine", f"SELECT * FROM machines WHERE {OF_MACHINE}")
LOAD = query(
    "machine-usage",
    f"""
    SELECT start_time, time, cpu_share, memory_share
    FROM machine_usage WHERE {OF_MACHINE} AND time <= {{until}}
    ORDER BY time DESC LIMIT {{rows}}
    """,
    rows=144,
)
TENANTS = query(
    "tenants",
    f"""
    SELECT time, job, task, online, cpu, memory, cpi, cpi_norm, interfered
    FROM tenants WHERE {OF_MACHINE} AND time = (
        SELECT max(time) FROM machine_windows WHERE {OF_MACHINE} AND time <= {{until}})
    ORDER BY interfered IS NOT TRUE, cpu DESC NULLS LAST, job, task LIMIT {{rows}}
    """,
    rows=100,
)
INTERFERENCE = query(
    "latest-interference",
    """
    SELECT id, opened_at, resolved_at, evidence FROM alerts
    WHERE cluster = {cluster} AND subject = {subject} AND kind = 'interference' AND opened_at <= {until}
    ORDER BY opened_at DESC LIMIT 1
    """,
)
FAILURES = query("machine-failures", f"SELECT * FROM machine_failures WHERE {OF_MACHINE}", slow=True)
RUNS = query(
    "machine-runs",
    f"""
    SELECT job, task, started_at, ended_at, outcome, reason, exit_code, before_trace
    FROM attempts WHERE {OF_MACHINE} AND started_at <= {{until}}
        AND started_at > (SELECT least(clock, {{until}}) - interval '1 day' FROM clusters WHERE cluster = {{cluster}})
    ORDER BY started_at DESC LIMIT {{rows}}
    """,
    rows=15,
    slow=True,
)


@pages.get("/machine")
def machine() -> str:
    cluster, name = choose_cluster(), argument("machine")
    about = {"cluster": cluster.name, "machine": name, "subject": f"machine/{name}", "until": until()}
    failures, runs = ask(FAILURES, **about), ask(RUNS, **about)
    sharing, load = Sharing(cluster, ask(WINDOWS, **about)), ask(LOAD, **about)
    interference = ask(INTERFERENCE, **about).first
    shares = load.rows[::-1]
    used: list[charts.Series] = [
        ("CPU", charts.points(shares, "cpu_share"), f.BLUE, {}),
        ("Memory", charts.points(shares, "memory_share"), f.ORANGE, {}),
    ]
    return render_template(
        "machine.html",
        name=name,
        machine=ask(MACHINE, **about).first,
        alerts=ask(ON_SUBJECT, besides="", **about),
        tenants=ask(TENANTS, **about),
        interference=interference,
        tables=evidence_tables(interference) if interference else {},
        failures=failures,
        runs=runs,
        sharing=sharing,
        load=load,
        load_figure=charts.lines(used, "%"),
    )
