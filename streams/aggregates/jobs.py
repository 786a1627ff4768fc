"""Each job's tasks, with what they asked for, and its runs, with what they held."""

import numpy as np

from records.schema import SECOND_US
from storage.aggregate_tables import JOB_RUNS, JOB_TASKS, RESOURCES
from storage.totals import Chunk
from streams.aggregates.facts import Facts
from streams.aggregates.lives import Mark
from streams.aggregates.summing import summed


def job_tasks(facts: Facts) -> Chunk | None:
    """Every event repeats the request, so only that of a task's first event is added."""
    news = facts.marked(Mark.NEWS)
    if not len(rows := facts.where(news)):
        return None
    ranks, described = ("priority", "tier", "scheduling_class"), rows["first_event"].copy()
    columns = {name: np.where(described, rows[name], np.nan) for name in ranks}
    columns["alloc_set"] = rows["alloc_set"]
    columns |= {"tasks": rows["first"], "hosted": rows["first_hosted"], "scheduled": rows["first_scheduled"]}
    for resource in RESOURCES:
        request = rows[f"{resource}_request"].copy()
        known = described & ~np.isnan(request)
        columns[f"{resource}_known"], columns[f"{resource}_zero"] = known, known & (request == 0)
        columns[f"{resource}_request"] = np.where(known, request, 0)
    return summed(JOB_TASKS, columns, subjects=facts.ids("job", news))


def job_runs(facts: Facts) -> Chunk | None:
    ends = facts.marked(Mark.END)
    if not len(rows := facts.where(ends)):
        return None
    columns = {name: rows[name] for name in ("outcome", "killer", "cpu_s", "memory_s")}
    columns["seconds"] = np.maximum(rows["length_us"], 0) / SECOND_US
    return summed(JOB_RUNS, {**columns, "runs": 1}, subjects=facts.ids("job", ends))
