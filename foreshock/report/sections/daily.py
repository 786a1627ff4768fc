"""Online against offline work by local hour, with its peaks and valleys and the resource that runs out first."""

import pandas as pd

from foreshock.report import figures as f
from foreshock.report.chart import Missing, Parts, chart
from foreshock.report.subject import Units
from foreshock.report.wording import RESOURCES, amount, capital, percent
from records.wording import counted

SIDES = {"online": f.BLUE, "offline": f.ORANGE}
WORKLOADS = {"online": "online tasks", "offline": "offline tasks", "machines": "whole machines"}
NO_USAGE = "No 5-minute window has passed with usage of a task or of a machine."
_HOURS = range(24)


def _hour_axis(rows: pd.DataFrame) -> f.Axis:
    ticks = {"tickvals": [*_HOURS[::3]], "ticktext": [f"{hour:02}:00" for hour in _HOURS[::3]]}
    return f.axis(f"Hour in {f.as_text(rows['timezone'].iloc[0])}", range=[-0.5, 23.5], zeroline=False, **ticks)


def _by_hour(name: str, values: pd.Series, colour: str) -> f.Trace:
    """An hour without usage is a gap, and one between gaps a dot."""
    return f.line(name, _HOURS, values.reindex(_HOURS), colour) | {"mode": "lines+markers"}


@chart(
    "Usage by hour of the day",
    """
    SELECT timezone, hour, windows, online_tasks, offline_tasks, online_cpu, offline_cpu, online_memory, offline_memory,
        task_cpu_share, task_memory_share, machine_cpu_share, machine_memory_share
    FROM daily_profile JOIN clusters USING (cluster) WHERE cluster = {cluster} ORDER BY hour
    """,
    NO_USAGE,
    "Means over all days, of the tasks that report usage. Online is scheduling class 2 or 3, or production and above.",
)
def profile(rows: pd.DataFrame, units: Units) -> Parts:
    hours, x = rows.set_index("hour"), _hour_axis(rows)
    sides = {side: colour for side, colour in SIDES.items() if hours[f"{side}_tasks"].any()}
    for resource, word in RESOURCES.items():
        if traces := [_by_hour(side, hours[f"{side}_{resource}"], colour) for side, colour in sides.items()]:
            yield f.figure(capital(word), traces, x, f.axis(f"{capital(word)} used ({units.of(resource)})"))
    for whose, title in (("machine", "Machines' own usage"), ("task", "Tasks' usage, of all capacity")):
        cpu, memory = hours[f"{whose}_cpu_share"], hours[f"{whose}_memory_share"]
        if cpu.any() or memory.any():
            traces = [_by_hour("CPU", cpu, f.GREEN), _by_hour("memory", memory, f.PURPLE)]
            yield f.figure(title, traces, x, f.share_axis("In use"))
            if cpu.any() and memory.any():
                yield (
                    f"By {title[0].lower()}{title[1:]}, {percent(cpu.mean())} of the CPU and "
                    f"{percent(memory.mean())} of the memory is in use over the day."
                )
            break
    yield from (Missing(f"No {side} task reports usage.") for side in SIDES if side not in sides)


@chart(
    "Peaks and valleys",
    """
    SELECT timezone, workload, resource, hours, peak_hour, peak, valley_hour, valley, mean, bottleneck
    FROM daily_peaks JOIN clusters USING (cluster) WHERE cluster = {cluster} ORDER BY workload DESC, resource
    """,
    NO_USAGE,
    "The bottleneck is the resource of which more is in use: by the machines' own usage, or else by the tasks'.",
)
def peaks(rows: pd.DataFrame, units: Units) -> Parts:
    if pd.isna(bottleneck := rows["bottleneck"].iloc[0]):
        yield Missing("The bottleneck is unknown: that takes the machines' capacity, or their own usage.")
    else:
        yield f"{capital(RESOURCES[bottleneck])} is the bottleneck: of CPU and memory, it has the larger share in use."
    if (rows := rows[rows["hours"] > 1]).empty:
        yield Missing("Peaks and valleys take usage in more than one hour.")
        return
    names = [capital(f"{RESOURCES[row.resource]} of {WORKLOADS[row.workload]}") for row in rows.itertuples()]
    marks = {"peak": (f.RED, "triangle-up"), "valley": (f.SKY, "triangle-down")}
    traces = [f.dots(end, rows[f"{end}_hour"], names, hue, symbol=mark, size=12) for end, (hue, mark) in marks.items()]
    yield f.figure("", traces, _hour_axis(rows), f.list_axis("Usage", names))
    for row in rows[rows["resource"] == "cpu"].itertuples():
        high, low = (
            percent(used) if row.workload == "machines" else f"{amount(used)} {units.cpu}"
            for used in (row.peak, row.valley)
        )
        cover = (
            f", among the {counted(row.hours, 'hour')} of the day that have usage" if row.hours < len(_HOURS) else ""
        )
        yield (
            f"The CPU of {WORKLOADS[row.workload]} peaks at {row.peak_hour:02}:00 ({high}) and is lowest at "
            f"{row.valley_hour:02}:00 ({low}), {row.timezone} time{cover}."
        )


CHARTS = [profile, peaks]
