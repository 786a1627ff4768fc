"""The resources that failed runs held, by job and by owner, and the machines on which unrelated jobs fail."""

import pandas as pd

from foreshock.report import figures as f
from foreshock.report.chart import Chart, Missing, Parts, chart
from foreshock.report.subject import Units
from foreshock.report.wording import RESOURCES, amount, capital, percent
from records.wording import counted
from storage.views.machines import FALSE_ALARM, FEWEST_OWNERS

SHOWN = 10


def _waste(subject: str) -> Chart:
    @chart(
        f"Resources wasted by {subject}",
        f"""
        SELECT {subject}, failed_runs, failed_cpu_hours, failed_memory_hours,
            all_runs, all_failed_runs, all_cpu_hours, all_failed_cpu_hours
        FROM (
            SELECT *, sum(runs) OVER () AS all_runs, sum(failed_runs) OVER () AS all_failed_runs,
                sum(cpu_hours) OVER () AS all_cpu_hours, sum(failed_cpu_hours) OVER () AS all_failed_cpu_hours
            FROM {subject}_waste WHERE cluster = {{cluster}}
        ) waste
        WHERE failed_runs > 0 AND {subject} IS NOT NULL
        ORDER BY failed_cpu_hours DESC, failed_memory_hours DESC, failed_runs DESC, {subject} LIMIT {SHOWN}
        """,
        "No run of a task has failed with its start"
        + (" and its owner on record." if subject == "owner" else " on record."),
        f"Request times length, over runs that failed or were lost, for up to {SHOWN} {subject}s that wasted most CPU.",
    )
    def waste(rows: pd.DataFrame, units: Units) -> Parts:
        for resource, word in RESOURCES.items():
            if (hours := rows[f"failed_{resource}_hours"]).any():
                x = f.axis(f"{capital(word)} held by failed runs ({units.of(f'{resource}_hours')})")
                trace = f.bars("", rows[subject], hours, f.RED, hours.map(amount))
                yield f.figure(capital(word), [trace], x, f.list_axis(capital(subject), rows[subject], longest=18))
            else:
                yield Missing(f"The runs that failed have no {word} request, or no length, on record.")
        top = next(rows.itertuples())
        if subject == "job":
            yield _overall(top, units)
        if top.failed_cpu_hours:
            yield (
                f"One {subject}, {top[1]}, accounts for {percent(top.failed_cpu_hours / top.all_failed_cpu_hours)} of "
                f"the CPU time held by failed runs, in {counted(top.failed_runs, 'failure')}."
            )

    return waste


def _overall(row: pd.Series, units: Units) -> str:
    said = (
        f"{row.all_failed_runs:,.0f} of {counted(row.all_runs, 'ended run')} failed or were lost "
        f"({percent(row.all_failed_runs / row.all_runs)})."
    )
    if not row.all_failed_cpu_hours:
        return said
    return (
        f"{said} They held {amount(row.all_failed_cpu_hours)} {units.cpu_hours} of CPU, "
        f"{percent(row.all_failed_cpu_hours / row.all_cpu_hours)} of what ended runs held."
    )


@chart(
    "Machines on which unrelated jobs fail",
    f"""
    SELECT machine, runs, failed_jobs, expected_jobs, failed_owners, chance, unusual,
        count(*) OVER () AS all_machines, count(*) FILTER (WHERE unusual) OVER () AS all_unusual
    FROM machine_failures WHERE cluster = {{cluster}} AND expected_jobs > 0
    ORDER BY unusual DESC, chance, failed_jobs - expected_jobs DESC, machine LIMIT {SHOWN}
    """,
    "No run has failed on a known machine.",
    f"Up to {SHOWN} machines that stand out most. One is unusual if jobs of at least {FEWEST_OWNERS} owners failed on "
    f"it, and more of them than chance would put on any machine {FALSE_ALARM:.0%} of the time.",
)
def machines(rows: pd.DataFrame, units: Units) -> Parts:
    rows = rows.assign(verdict=rows["unusual"].map({True: "unusual", False: "not unusual"}))
    traces = [
        f.bars(verdict, own["machine"], own["failed_jobs"], colour, (counted(n, "owner") for n in own["failed_owners"]))
        for verdict, own, colour in f.present(rows, "verdict", {"unusual": f.RED, "not unusual": f.GREY})
    ]
    traces.append(
        f.dots("expected for its runs", rows["expected_jobs"], rows["machine"], f.ORANGE, symbol="diamond", size=10)
    )
    x, y = f.axis("Number of different jobs that failed there"), f.list_axis("Machine", rows["machine"])
    yield f.figure("", traces, x, y, barmode="stack")
    top = next(rows.itertuples())
    if top.unusual:
        yield (
            f"Unrelated jobs failed unusually often on {top.all_unusual:,} of {counted(top.all_machines, 'machine')}. "
            f"On machine {top.machine}, {counted(top.failed_jobs, 'job')} of {counted(top.failed_owners, 'owner')} "
            f"failed, where {top.expected_jobs:.1f} were expected."
        )
    else:
        yield f"No machine, of {top.all_machines:,} with ended runs, is shown to fail unrelated jobs unusually often."


CHARTS = [_waste("job"), _waste("owner"), machines]
