"""Who shares machines, what that does to CPI, how well it is predicted, and the alerts about machines."""

import pandas as pd

from foreshock.report import figures as f
from foreshock.report.chart import Missing, Parts, chart
from foreshock.report.subject import Units
from foreshock.report.wording import amount, percent
from records.wording import counted

MOST_MACHINES = 200
NO_TENANTS = "No usage record names its machine, so nothing is known of who shares one."
NO_CPI = "The source has no CPI, or too little of it for a norm, so nothing is known of interference."
ALERTS = {"interference": f.ORANGE, "machine_failures": f.RED}
COMPANIES = ("online and offline", "several online", "several offline", "one task alone")

_SOME_MACHINES = f"""machine IN (
            SELECT machine FROM machine_windows WHERE cluster = {{cluster}} AND judged_tasks > 0
            GROUP BY machine ORDER BY md5(machine) LIMIT {MOST_MACHINES})"""
_SAMPLED = f"Over up to {MOST_MACHINES} machines, chosen by a hash of their names."


@chart(
    "Who shares machines",
    """
    SELECT CASE WHEN tasks <= 1 THEN 'one task alone' WHEN online_tasks = 0 THEN 'several offline'
            WHEN online_tasks = tasks THEN 'several online' ELSE 'online and offline' END AS company,
        count(*) AS windows, sum(judged_tasks) AS judged, sum(victims) AS victims
    FROM machine_windows WHERE cluster = {cluster} GROUP BY 1 ORDER BY 1
    """,
    NO_TENANTS,
    "Counts each machine's 5-minute windows with usage. A victim is a task whose CPI is well above its norm.",
)
def tenancy(rows: pd.DataFrame, units: Units) -> Parts:
    rows = rows.set_index("company").reindex(COMPANIES, fill_value=0)
    shares, y = rows["windows"] / rows["windows"].sum(), f.list_axis("On the machine", COMPANIES)
    yield f.figure("Windows", [f.bars("", COMPANIES, shares, f.BLUE, shares.map(percent))], f.share_axis("Windows"), y)
    if shares["one task alone"] == 1:
        yield Missing("The records never show two tasks on one machine, so no neighbour can be suspected.")
    else:
        yield f"Online and offline tasks shared the machine in {percent(shares.iloc[0])} of the machines' windows."
    if (judged := rows[rows["judged"] > 0]).empty:
        yield Missing(NO_CPI)
        return
    slowed = judged["victims"] / judged["judged"]
    trace = f.bars("", judged.index, slowed, f.ORANGE, slowed.map(percent))
    yield f.figure("Victims", [trace], f.share_axis("Tasks' windows with high CPI"), y)
    yield (
        f"CPI was well above its norm in {percent(judged['victims'].sum() / judged['judged'].sum())} of the "
        f"{counted(judged['judged'].sum(), 'window')} of tasks in which it could be judged."
    )


@chart(
    "Predicted CPI",
    f"""
    SELECT count(*) AS windows, avg((predicted_cpi - cpi) ^ 2) AS model,
        avg((last_cpi - cpi) ^ 2) AS last_value, avg((cpi_norm - cpi) ^ 2) AS norm
    FROM cpi_predictions
    WHERE cluster = {{cluster}} AND cpi + last_cpi + cpi_norm IS NOT NULL AND {_SOME_MACHINES}
    HAVING count(*) > 0
    """,
    "No CPI was both predicted and measured: the source has no CPI, or no model has been learned from it yet.",
    f"{_SAMPLED} All three are measured on the same windows. Lower is better.",
)
def cpi(rows: pd.DataFrame, units: Units) -> Parts:
    (row,) = rows.itertuples()
    errors = {"LightGBM": row.model, "rule: the last value": row.last_value, "rule: the norm": row.norm}
    trace = f.bars("", errors, errors.values(), f.BLUE, map(amount, errors.values()))
    yield f.figure("", [trace], f.axis("Mean squared error of CPI"), f.list_axis("Predictor", errors))
    yield (
        f"Over {counted(row.windows, 'window')}, predicted CPI has a mean squared error of {amount(row.model)}, "
        f"against {amount(row.last_value)} for the task's last value and {amount(row.norm)} for its norm."
    )


@chart(
    "Predicted interference",
    f"""
    SELECT interfered, interference_score >= 0.5 AS model, coalesce(last_cpi > cpi_threshold, false) AS as_before,
        count(*) AS windows
    FROM tenants
    WHERE cluster = {{cluster}} AND interfered IS NOT NULL AND interference_score IS NOT NULL AND {_SOME_MACHINES}
    GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
    """,
    "No window with a known label was classified: the source has no CPI, or no model has been learned from it yet.",
    f"{_SAMPLED} The model sees no CPI. The rule “as before” repeats the label of the task's last CPI.",
)
def interference(rows: pd.DataFrame, units: Units) -> Parts:
    truth, windows = rows["interfered"], rows["windows"]
    if not truth.any():
        yield Missing(f"None of the {counted(windows.sum(), 'classified window')} was interfered with.")
        return
    verdicts = {"model": rows["model"], "rule: as before": rows["as_before"], "rule: always no": truth & False}
    scores = pd.DataFrame(
        {
            name: {
                "precision": windows @ (said & truth) / (windows @ said) if said.any() else None,
                "recall": windows @ (said & truth) / (windows @ truth),
                "accuracy": windows @ (said == truth) / windows.sum(),
            }
            for name, said in verdicts.items()
        },
        dtype=float,
    )
    words = scores.map(percent, na_action="ignore").fillna("")
    traces = [
        f.labelled(f.columns(name, scores.index, scores[name], colour), words[name])
        for name, colour in zip(scores, (f.BLUE, f.GREEN, f.GREY), strict=True)
    ]
    yield f.figure("", traces, f.category_axis("Measure", scores.index), f.share_axis("Score", range=[0, 1.1]))
    precision, recall, accuracy = words["model"]
    verdict = f"and its precision is {precision}" if rows["model"].any() else "as it flags none"
    yield (
        f"Without seeing CPI, the model finds {recall} of the windows that were interfered with, {verdict}. "
        f"Its accuracy is {accuracy}, against {words.iloc[-1, -1]} for always saying no."
    )


@chart(
    "Alerts about machines",
    f"""
    SELECT kind, substr(subject, length('machine/') + 1) AS machine, count(*) AS alerts,
        sum(count(*)) OVER (PARTITION BY kind) AS of_kind, count(*) OVER (PARTITION BY kind) AS machines,
        (array_agg(summary ORDER BY tasks DESC, opened_at))[1] AS largest
    FROM alerts WHERE cluster = {{cluster}} AND kind IN {tuple(ALERTS)}
    GROUP BY kind, subject
    ORDER BY row_number() OVER (PARTITION BY kind ORDER BY count(*) DESC, max(tasks) DESC, subject), kind LIMIT 14
    """,
    "No interference or machine_failures alert has opened.",
    "The machines with the most alerts of each kind.",
)
def alerts(rows: pd.DataFrame, units: Units) -> Parts:
    for kind, colour in ALERTS.items():
        if (own := rows[rows["kind"] == kind]).empty:
            yield Missing(f"No {kind} alert has opened.")
            continue
        trace = f.bars("", own["machine"], own["alerts"], colour, own["alerts"].map(str))
        yield f.figure(
            kind, [trace], f.axis("Alerts", tickformat=",d", nticks=2), f.list_axis("Machine", own["machine"])
        )
        worst = own.iloc[0]
        yield (
            f"{counted(worst['of_kind'], f'{kind} alert')} opened on {counted(worst['machines'], 'machine')}. "
            f"On {worst['machine']}, which had {worst['alerts']:,}: “{worst['largest']}”"
        )


CHARTS = [tenancy, cpi, interference, alerts]
