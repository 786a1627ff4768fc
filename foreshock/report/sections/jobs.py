"""How many jobs and tasks there are, of what sort and size, and how they end."""

import pandas as pd

from foreshock.report import figures as f
from foreshock.report.chart import Missing, Parts, chart, split
from foreshock.report.subject import Units
from foreshock.report.wording import capital, listing, percent
from records.wording import counted

NO_JOBS = "There are no job or task events."
SCOPES = {"job": f.BLUE, "alloc_set": f.ORANGE}


@chart(
    "Collections and instances",
    """
    SELECT scope, collections, instances
    FROM workload WHERE cluster = {cluster} ORDER BY scope DESC
    """,
    NO_JOBS,
    "A collection is a job or an alloc set, which reserves room for jobs. An instance is a task or an alloc instance.",
)
def collections(rows: pd.DataFrame, units: Units) -> Parts:
    kinds = rows["scope"].map({"job": "jobs", "alloc_set": "alloc sets"})
    for column in ("collections", "instances"):
        if rows[column].any():
            trace = f.bars("", kinds, rows[column], f.BLUE, rows[column].map("{:,}".format))
            yield f.figure(capital(column), [trace], f.axis(f"Number of {column}"), f.list_axis("Kind", kinds))
        else:
            yield Missing("There are no task events, so instances cannot be counted.")
    nouns = {"job": ("job", "task"), "alloc_set": ("alloc set", "instance")}
    held = (
        counted(row.collections, nouns[row.scope][0]) + f" with {counted(row.instances, nouns[row.scope][1])}" * seen
        for row, seen in zip(rows.itertuples(), rows["instances"] > 0, strict=True)
    )
    yield f"The records hold {', and '.join(held)}."


@chart(
    "Hosted, with a parent and scheduled",
    """
    SELECT scope, scheduled_share, with_parent_share, hosted_share, instances_scheduled_share, instances_hosted_share
    FROM workload WHERE cluster = {cluster} ORDER BY scope DESC
    """,
    NO_JOBS,
    "A source that records no parents or alloc sets shows 0% for them.",
)
def shares(rows: pd.DataFrame, units: Units) -> Parts:
    labels = {"scheduled": "scheduled", "with_parent": "with a parent", "hosted": "hosted in an alloc"}
    for what, prefix in (("collections", ""), ("instances", "instances_")):
        names = {f"{prefix}{name}_share": label for name, label in labels.items() if f"{prefix}{name}_share" in rows}
        traces = [
            f.bars(scope + "s", names.values(), own[[*names]].iloc[0], colour, map(percent, own[[*names]].iloc[0]))
            for scope, own, colour in f.present(rows.dropna(subset=[*names]), "scope", SCOPES)
        ]
        if traces:
            x = f.share_axis(f"Share of {what}", range=[0, 1])
            yield f.figure(capital(what), traces, x, f.list_axis("Property", names.values()))


@chart(
    "Placement and scaling settings",
    """
    SELECT setting, value, collections, share
    FROM (
        SELECT *, row_number() OVER (PARTITION BY setting ORDER BY collections DESC, value) AS place
        FROM job_settings WHERE cluster = {cluster} AND value IS NOT NULL
    ) ranked
    WHERE place <= 5 ORDER BY setting, place
    """,
    "No job event sets max_per_machine, max_per_switch or vertical_scaling.",
    "The five commonest values of each setting. The remaining collections have another value or none.",
)
def settings(rows: pd.DataFrame, units: Units) -> Parts:
    names = rows["setting"] + " = " + rows["value"]
    labels = (f"{row.collections:,} ({percent(row.share)})" for row in rows.itertuples())
    trace = f.bars("", names, rows["share"], f.BLUE, labels)
    yield f.figure("", [trace], f.share_axis("Share of collections"), f.list_axis("Setting", names, longest=40))
    if unset := [
        name for name in ("max_per_machine", "max_per_switch", "vertical_scaling") if name not in {*rows["setting"]}
    ]:
        yield Missing(f"No job event sets {' or '.join(unset)}.")


@chart(
    "Job sizes",
    """
    SELECT size, min_tasks, collections AS jobs, instances AS tasks
    FROM job_sizes WHERE cluster = {cluster} AND scope = 'job' ORDER BY min_tasks
    """,
    "There are no task events, so the jobs' sizes are unknown.",
    "Jobs of which no task was seen are left out.",
)
def sizes(rows: pd.DataFrame, units: Units) -> Parts:
    share = rows[["jobs", "tasks"]] / rows[["jobs", "tasks"]].sum()
    traces = [
        f.labelled(f.columns(name, rows["size"], share[name], colour), rows[name].map("{:,}".format))
        for name, colour in (("jobs", f.BLUE), ("tasks", f.ORANGE))
    ]
    yield f.figure("", traces, f.category_axis("Tasks in the job", rows["size"]), f.share_axis("Share of all"))
    if len(rows) > 1:
        single, large = share[rows["min_tasks"] == 1].sum(), share[rows["min_tasks"] > 100].sum()
        rest = f"; the {percent(large.jobs)} with over 100 hold {percent(large.tasks)} of all tasks"
        yield f"Of the jobs with tasks, {percent(single.jobs)} have only one{rest if large.jobs else ''}."


@chart(
    "Outcomes of jobs by tier",
    """
    SELECT scope, coalesce(tier, 'unknown') AS tier, collections, ended_finish AS finish, ended_fail AS fail,
        ended_lost AS lost, ended_evict AS evict, ended_kill AS kill, unfinished
    FROM job_outcomes WHERE cluster = {cluster} ORDER BY scope DESC, tier
    """,
    NO_JOBS,
    "Unfinished means that no job event has told of an end.",
)
def outcomes(rows: pd.DataFrame, units: Units) -> Parts:
    colours = {name: f.TYPES[name] for name in ("finish", "fail", "lost", "evict", "kill")} | {"unfinished": f.GREY}

    def draw(scope: str, own: pd.DataFrame) -> f.Figure:
        noun = scope.replace("_", " ")
        own = pd.concat(tier for _, tier, _ in f.present(own, "tier", f.TIERS))
        tiers = [f"{row.tier} ({row.collections:,})" for row in own.itertuples()]
        ends = [name for name in colours if own[name].any()]
        traces = [f.bars(name, tiers, own[name] / own["collections"], colours[name]) for name in ends]
        x, y = f.share_axis(f"Share of the tier's {noun}s", range=[0, 1]), f.list_axis(f"Tier ({noun}s)", tiers)
        return f.figure(capital(f"{noun}s"), traces, x, y, barmode="stack", height=300)

    yield from split(rows, "scope", dict.fromkeys(rows["scope"], NO_JOBS), draw)
    jobs = rows[rows["scope"] == "job"][[*colours]].sum()
    if ended := jobs.sum() - jobs.unfinished:
        ways = {"finished": jobs.finish, "failed or were lost": jobs.fail + jobs.lost}
        ways |= {"were killed": jobs.kill, "were evicted": jobs.evict}
        said = listing(f"{percent(number / ended)} {way}" for way, number in ways.items() if number)
        yield f"Of {counted(jobs.sum(), 'job')}, {ended:,} ended: {said}."


@chart(
    "Requests of zero",
    """
    SELECT resource, tasks, missing, zero, zero_share
    FROM zero_requests WHERE cluster = {cluster} AND zero_share IS NOT NULL ORDER BY resource
    """,
    "No task event carries a request for CPU, memory or disk.",
    "By each task's first event.",
)
def zero_requests(rows: pd.DataFrame, units: Units) -> Parts:
    names = rows["resource"].replace("cpu", "CPU")
    labels = (f"{row.zero:,} of {row.tasks - row.missing:,} ({percent(row.zero_share)})" for row in rows.itertuples())
    x = f.share_axis("Share of the tasks with a known request", range=[0, max(0.05, 1.1 * rows["zero_share"].max())])
    yield f.figure("", [f.bars("", names, rows["zero_share"], f.BLUE, labels)], x, f.list_axis("Resource", names))


CHARTS = [collections, shares, settings, sizes, outcomes, zero_requests]
