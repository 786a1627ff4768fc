"""Joins usage windows to runs and to events. Nothing waits: an event is logged, and its window looks back for it."""

import numpy as np

from models.scaling import HISTORY_WINDOWS
from records.schema import MEASURES, MINUTE_US
from streams.compiled import inner, variable
from streams.journal import PRIOR_REPEAT, REPEAT, WINDOW, Journal, ask_risk, note, weight_of
from streams.layout import RUNNING, Row
from streams.runs import open_run
from streams.tally import is_end

STRAGGLE_US = 5 * MINUTE_US
"""Usage that begins later than this after a run's end belongs to a run whose start was not seen."""

STRETCH_WINDOWS = 6 * HISTORY_WINDOWS
"""The forecaster's examples are drawn in stretches of this many windows."""

_MEASURES = len(MEASURES)
_MEMORY, _PEAK, _ASSIGNED = (MEASURES.index(f"memory_{name}") for name in ("avg", "peak", "assigned"))


@inner
def _meet(journal: Journal, position: int, event: int, usage: int, end_us: int) -> None:
    counts = journal.counts[0]
    meeting = journal.meetings[counts.meetings]
    counts.meetings += 1
    meeting.record, meeting.event, meeting.usage, meeting.time_us = position, event, usage, end_us


@inner
def log_event(journal: Journal, position: int, now_us: int) -> None:
    """Keeps a task's event for the window that will contain it."""
    record, counts = journal.inputs[position], journal.counts[0]
    if not record.machine or record.time_us > now_us:
        return
    task = journal.tasks[record.task]
    latest = journal.series[task.series]
    if latest.machine == record.machine and latest.start_us <= record.time_us < latest.end_us:  # it came late
        if not is_end(record.type) or record.time_us >= task.start_us or latest.run_start_us != task.start_us:
            _meet(journal, position, record.seq, latest.seq, latest.end_us)
        return
    event = journal.events[counts.events]
    event.seq, event.time_us, event.reach_us, event.machine = record.seq, record.time_us, now_us, record.machine
    event.is_end, event.met = is_end(record.type), False
    event.task, event.before = record.task, task.newest_event
    task.newest_event = counts.events
    counts.events += 1


@inner
def _meet_events(journal: Journal, position: int) -> None:
    record, run = journal.inputs[position], journal.outputs[position].run
    index = journal.tasks[record.task].newest_event
    while index and journal.events[index].reach_us >= record.start_us:
        event = journal.events[index]
        inside = event.machine == record.machine and record.start_us <= event.time_us < record.time_us
        if inside and not event.met and not (event.is_end and run > event.seq):
            event.met = True
            _meet(journal, position, event.seq, record.seq, record.time_us)
        index = event.before


@inner
def _may_be(machine: int, other: int) -> bool:
    return machine == other or not machine or not other


@inner
def _is_prior(task: Row, record: Row) -> bool:
    """Whether a window is of the run before the latest: it can close after the next one has begun."""
    if not task.prior_start_us or record.start_us >= task.start_us or not _may_be(record.machine, task.prior_machine):
        return False
    prior_end_us = task.prior_end_us if task.prior_end_us else task.start_us
    overlap_us = min(record.time_us, prior_end_us) - max(record.start_us, task.prior_start_us)
    if not _may_be(record.machine, task.machine):
        return record.time_us > task.prior_start_us
    return overlap_us > 0 and overlap_us > record.time_us - task.start_us


@inner
def _is_unannounced(task: Row, record: Row) -> bool:
    """Whether a window shows a run whose start was not seen."""
    moved = not _may_be(record.machine, task.machine)
    if task.status == RUNNING:
        return moved and not task.run and record.start_us > task.start_us
    if not task.event_us:
        return True
    return record.start_us > task.event_us + (0 if moved and task.machine else STRAGGLE_US)


@inner
def window(journal: Journal, position: int, now_us: int) -> None:
    record, output, counts = journal.inputs[position], journal.outputs[position], journal.counts[0]
    task, series, job = journal.tasks[record.task], journal.series[record.series], journal.jobs[record.job]
    task.series, series.task = record.series, record.task
    in_order = record.time_us >= series.end_us
    prior = _is_prior(task, record)
    opens = not prior and in_order and _is_unannounced(task, record)
    if opens:
        open_run(journal, position, variable(0), record.start_us, now_us)
    current = not prior and _may_be(record.machine, task.machine) and record.time_us >= task.start_us
    output.run = task.prior_run if prior else task.run if current else 0
    if current and in_order:
        task.last_window = record.seq
    _meet_events(journal, position)

    assigned = record.measures[_ASSIGNED] if record.measures[_ASSIGNED] > 0 else task.memory_request
    output.memory_ratio = record.measures[_MEMORY] / assigned if assigned > 0 else np.nan
    seen, history = journal.windows[counts.windows], journal.histories[counts.windows]
    counts.windows += 1
    seen.record, seen.moment = position, counts.moments
    seen.limit = task.memory_limit if task.memory_limit > 0 else assigned if assigned > 0 else np.nan
    if current and in_order and seen.limit > 0:
        task.memory = max(np.float32(0), np.fmax(record.measures[_MEMORY], record.measures[_PEAK]) / seen.limit)
    _extend(series, record, history, in_order)
    if in_order:
        _advance(series, record, task.start_us if current else task.prior_start_us)
        seen.count, seen.follows, seen.run_windows = series.count, series.follows, series.run_windows
        if series.count % HISTORY_WINDOWS == 0:
            seen.weight = weight_of(series.key, (series.count - 1) // STRETCH_WINDOWS, 16 / max(job.tasks, 1))

    telling = current and in_order and task.status == RUNNING and not record.cut_short
    moment = note(journal, WINDOW if telling else PRIOR_REPEAT if prior else REPEAT, position, record.task, now_us)
    moment.opens = opens
    if telling:
        ask_risk(journal, moment, min(0.1, 0.4 / job.runs.running**0.5))
    elif not (task.prior_scored if prior else task.scored):  # there is no risk to repeat
        ask_risk(journal, moment, 0.0)


@inner
def _extend(series: Row, record: Row, history: np.ndarray, in_order: bool) -> None:
    """Writes the history that ends with this window. One that is out of order stands alone, and is not kept."""
    values = series.values
    known = in_order and series.count > 0
    for age in range(HISTORY_WINDOWS - 1):
        for measure in range(_MEASURES):
            history[age, measure] = values[age, measure] if known else np.nan
    for measure in range(_MEASURES):
        history[HISTORY_WINDOWS - 1, measure] = record.measures[measure]
    for age in range(HISTORY_WINDOWS - 1 if in_order else 0):
        for measure in range(_MEASURES):
            values[age, measure] = history[age + 1, measure]


@inner
def _advance(series: Row, record: Row, run_start_us: int) -> None:
    same_run = series.count > 0 and series.run_start_us == run_start_us
    follows = same_run and record.start_us - series.end_us <= (record.time_us - record.start_us) // 2
    series.follows = (series.follows << 1 | follows) & ((1 << HISTORY_WINDOWS) - 1)
    series.run_windows = series.run_windows + 1 if same_run else 1
    series.run_start_us = run_start_us
    series.count += 1
    series.seq, series.machine = record.seq, record.machine
    series.start_us, series.end_us = record.start_us, record.time_us
