"""Recommended requests: the slack that they free and the overruns that they risk."""

import pandas as pd

from foreshock.report import figures as f
from foreshock.report.chart import Chart, Missing, Parts, chart
from foreshock.report.subject import Units
from foreshock.report.wording import RESOURCES, amount, capital, percent
from records.wording import counted

SHOWN = 10
NO_USAGE = "No job has usage records and a request to compare them with."
RISKS = {
    "cpu": "Share of time above the request",
    "memory": "Hourly chance of a peak above the request",
}

_TOTALS = """
    SELECT '{0}' AS resource, count(*) AS jobs, count(*) FILTER (WHERE hours < 24) AS young_jobs,
        count(*) FILTER (WHERE {0}_freed > 0) AS shrinking, count(*) FILTER (WHERE {0}_freed < 0) AS growing,
        sum({0}_request * task_hours) AS requested, sum({0}_recommended * task_hours) AS recommended,
        sum({0}_used * task_hours) AS used, sum(greatest({0}_hours_freed, 0)) AS freed,
        sum(greatest(-{0}_hours_freed, 0)) AS added,
        avg({0}_overrun_risk_now) AS risk_now, avg({0}_overrun_risk) AS risk
    FROM sized WHERE {0}_freed IS NOT NULL HAVING sum({0}_request) > 0"""


@chart(
    "Requested, recommended and used",
    "\n    WITH sized AS (SELECT * FROM right_sizing WHERE cluster = {cluster})"
    + "\n    UNION ALL".join(_TOTALS.format(resource) for resource in RESOURCES),
    NO_USAGE,
    "Each job's latest request, its recommendation and its mean usage, times the hours for which its tasks were "
    "measured in its latest week.",
)
def totals(rows: pd.DataFrame, units: Units) -> Parts:
    levels = {"requested": f.BLUE, "recommended": f.GREEN, "used": f.ORANGE}
    for _, row in rows.iterrows():
        word, hours = RESOURCES[row.resource], row[[*levels]]
        trace = f.bars("", levels, hours, f.BLUE, map(amount, hours)) | {"marker": {"color": [*levels.values()]}}
        x = f.axis(f"{capital(word)} ({units.of(f'{row.resource}_hours')})")
        yield f.figure(capital(word), [trace], x, f.list_axis("Level", levels))
        yield _change(row, units)
    if young := rows["young_jobs"].max():
        which = "Every job" if young == rows["jobs"].max() else f"{young:,} of {counted(rows['jobs'].max(), 'job')}"
        yield f"{which} had less than a day of usage, which may miss peaks, so the margins are wider."


def _change(row: pd.Series, units: Units) -> str:
    moves = {f"free {percent(row.freed / row.requested)} in {counted(row.shrinking, 'job')}": row.shrinking}
    moves[f"add {percent(row.added / row.requested)} in {counted(row.growing, 'job')}"] = row.growing
    requested = f"{amount(row.requested)} {units.of(f'{row.resource}_hours')} of {RESOURCES[row.resource]}"
    changes = " and ".join(move for move, jobs in moves.items() if jobs) or "change nothing"
    said = f"Of the {requested} that jobs with usage requested, the recommendations {changes}."
    if pd.isna(row.risk):
        return said
    now, then = percent(row.risk_now), percent(row.risk)
    change = f"stays at {now}" if now == then else f"goes from {now} to {then}"
    return f"{said} The average job's estimated {RISKS[row.resource].lower()} {change}."


def _jobs(resource: str) -> Chart:
    word = RESOURCES[resource]

    @chart(
        f"Jobs whose {word} request changes most",
        f"""
        SELECT job, hours, {resource}_request AS request, {resource}_recommended AS recommended,
            {resource}_hours_freed AS freed, {resource}_overrun_risk_now AS risk_now, {resource}_overrun_risk AS risk
        FROM right_sizing WHERE cluster = {{cluster}} AND {resource}_hours_freed IS NOT NULL
        ORDER BY abs({resource}_hours_freed) DESC, job LIMIT {SHOWN}
        """,
        f"No job has usage records of {word} and a request to compare them with.",
        f"Up to {SHOWN} jobs, by the {word} time that is freed or added. The view right_sizing has every job. "
        "Risks are estimates from the job's own week.",
    )
    def jobs(rows: pd.DataFrame, units: Units) -> Parts:
        names, unit = rows["job"], units.of(f"{resource}_hours")
        changes = [f"{'frees' if freed >= 0 else 'adds'} {amount(abs(freed))} {unit}" for freed in rows["freed"]]
        requests = [
            f.bars("now", names, rows["request"], f.BLUE),
            f.bars("recommended", names, rows["recommended"], f.GREEN, changes),
        ]
        y = f.list_axis("Job", names, longest=18)
        yield f.figure("Request", requests, f.axis(f"{capital(word)} per task ({units.of(resource)})"), y)
        if rows["risk"].count():
            risks = [
                f.bars(name, names, risk, colour, risk.map(percent, na_action="ignore"))
                for name, risk, colour in (("now", rows["risk_now"], f.BLUE), ("recommended", rows["risk"], f.GREEN))
            ]
            yield f.figure("Risk of overruns", risks, f.share_axis(RISKS[resource]), y)
        else:
            yield Missing("The risk of overruns needs usage in at least two different hours.")

    return jobs


CHARTS = [totals, *map(_jobs, RESOURCES)]
