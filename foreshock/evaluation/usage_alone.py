"""Recognises killers from their usage series alone, as the killer-task paper does. Only the evaluation does this."""

import lightgbm
import numpy as np
import pandas as pd

from foreshock.evaluation.killers import Tasks
from foreshock.evaluation.measures import THRESHOLD
from foreshock.evaluation.recording import Recording
from foreshock.evaluation.section import OURS, Section
from models.trees import REPEATABLE
from records.schema import to_datetime

SERIES = ["cpu_avg", "cpu_peak", "memory_avg", "memory_peak"]
LAGS = 3
FEWEST_KILLERS = 3
MOST_EXAMPLES = 100_000

_TREES = {"objective": "binary", "num_leaves": 15, "lambda_l2": 10, **REPEATABLE}


def killers_from_usage(recording: Recording) -> Section:
    """Learns from the trace's first half, and is judged on the tasks that first appear after it."""
    section, least = Section("killers_from_usage", "Killer tasks from usage alone"), recording.policy.killer_failures
    windows, events = recording.series[~recording.series["alloc_set"]], recording.lifecycle
    if windows.empty:
        return section.lacking("the trace has no usage")
    split_us = max((windows["start_us"].min() + recording.until_us) // 2, recording.from_us)
    earlier, past = windows["time_us"] < split_us, events[events["time_us"] < split_us]
    known_killer = windows["task"].isin(Tasks.since(past, 0, least).wasted["task"])
    new = Tasks.since(events[~events["task"].isin(pd.concat([past["task"], windows["task"][earlier]]))], 0, least)
    tested = windows["task"].isin(new.ids)
    taught = windows["task"][earlier & known_killer].nunique()
    found = windows["task"][windows["task"].isin(new.wasted["task"])].nunique()
    if taught < FEWEST_KILLERS or not found:
        return section.lacking(
            f"it takes {FEWEST_KILLERS} killers with usage in the trace's first half and a new one in its second, "
            f"and there are {taught} and {found}"
        )
    values, timing = _features(windows)
    examples = windows[earlier].sample(min(earlier.sum(), MOST_EXAMPLES), random_state=0).index
    flags = {}
    for name, inputs in (("usage values", values), ("usage values and window times", values.join(timing))):
        trees = lightgbm.train(_TREES, lightgbm.Dataset(inputs.loc[examples], known_killer[examples]), 60)
        flags[name] = windows[tested][np.asarray(trees.predict(inputs[tested], num_threads=1)) >= THRESHOLD]
    section.tables = new.compare(flags | {OURS: recording.flags[recording.flags["task"].isin(new.ids)]})
    section.notes.append(
        f"Boosted trees read a task's last {LAGS} windows and none of its events. They learn from {taught:,} killers "
        f"before {to_datetime(int(split_us)):%F %H:%M} UTC, and all rows are judged on tasks that are new after it. "
        "The lengths of windows, and the gaps between them, show restarts."
    )
    return section


def _features(windows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Describes each window, and those before it, by their values and by their times."""
    tasks = windows["task"]
    values = windows[[*SERIES, "memory_ratio"]].assign(
        cpu_burst=windows["cpu_peak"] / windows["cpu_avg"], memory_burst=windows["memory_peak"] / windows["memory_avg"]
    )
    values = values.join((windows[SERIES] / windows[SERIES].groupby(tasks).shift()).add_suffix("_change"))
    gap_us = windows["start_us"] - windows["time_us"].groupby(tasks).shift()
    timing = pd.DataFrame({"length_us": windows["time_us"] - windows["start_us"], "gap_us": gap_us})
    return _lagged(values, tasks), _lagged(timing, tasks)


def _lagged(rows: pd.DataFrame, tasks: pd.Series) -> pd.DataFrame:
    return rows.astype(np.float32).replace(np.inf, np.nan).groupby(tasks).shift(list(range(LAGS)))
