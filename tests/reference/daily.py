"""Online against offline usage by hour of the day, in UTC. Google's traces have no usage of whole machines."""

import numpy as np
import pandas as pd

from tests.reference.raw import TIERS
from tests.reference.resources import capacities, window_means, window_starts

SIDES, RESOURCES = ("online", "offline"), ("cpu", "memory")


def views(history):
    windows, starts = history.windows, window_starts(history)
    online = (windows.scheduling_class >= 2) | (windows.tier >= TIERS.index("production"))
    used = {"begin": windows.start, "end": windows.time}
    for side, own in zip(SIDES, (online, ~online), strict=True):
        used |= {f"{side}_tasks": own} | {f"{side}_{name}": windows[f"{name}_avg"].where(own) for name in RESOURCES}
    means = pd.concat(
        [window_means(each, starts) for each in (pd.DataFrame(used), capacities(history.machine_events))], axis=1
    )
    means[["cpu_capacity", "memory_capacity"]] = means[["cpu_capacity", "memory_capacity"]].where(
        means.pop("machines") > 0
    )
    means["hour"] = (history.zero + pd.to_timedelta(starts, unit="us")).hour
    by_hour = means[means.online_tasks + means.offline_tasks > 0].groupby("hour")
    hours = by_hour.mean().assign(windows=by_hour.size(), machine_cpu_share=np.nan, machine_memory_share=np.nan)
    for name in RESOURCES:
        hours[f"task_{name}_share"] = (hours[f"online_{name}"] + hours[f"offline_{name}"]) / hours[f"{name}_capacity"]
    shares = hours[["task_cpu_share", "task_memory_share"]].set_axis(RESOURCES, axis=1).dropna()
    yield "daily_profile", hours.assign(bottleneck=shares.idxmax(axis=1))
    peaks = [
        {"workload": side, "resource": name, "hours": len(series), "mean": series.mean()}
        | {"peak_hour": series.idxmax(), "peak": series.max(), "valley_hour": series.idxmin(), "valley": series.min()}
        for side in SIDES
        for name in RESOURCES
        if (series := hours[f"{side}_{name}"]).any()
    ]
    bottleneck = shares.mean().idxmax() if len(shares) else None
    yield (
        "daily_peaks",
        pd.DataFrame(
            peaks, columns=[*("workload", "resource", "hours", "mean", "peak_hour", "peak", "valley_hour", "valley")]
        )
        .set_index(["workload", "resource"])
        .assign(bottleneck=bottleneck),
    )
