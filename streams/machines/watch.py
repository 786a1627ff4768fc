"""The second pass: follows how each tenant's usage moves with its machine's slowdown, and decides on alerts."""

import math

import numpy as np

from streams.compiled import inner, kernel
from streams.layout import Row, f4, flag, i4, layout
from streams.ledger import MUCH_WORSE
from streams.machines.layout import DAY

EVIDENCE = layout(
    tenant=i4,
    **dict.fromkeys(("fresh", "new", "online", "bursting"), flag),
    **dict.fromkeys(("traffic", "harm", "correlation", "blame", "record"), f4),
)
"""A tenant in a window. `traffic` is its CPU times its appetite for memory, and `harm` its log slowdown if it is a
victim, 0 if not, and NaN if it was not judged. `watch` fills in the rest; `record` as it was before the window."""

VERDICT = layout(machine=i4, window=i4, least_rise=f4, lapsed=i4, send=flag, critical=flag)
"""A machine's window. `watch` says whether to `send` an alert, and first to resolve one in the window `lapsed`."""

RATE = 1 / 8
"""The weight of the latest window in the correlations."""
BROAD_WINDOWS, BROAD_CORRELATION = 2, 0.5
"""Where most of a machine's tasks are slowed: for how many windows in a row, and how well a suspect must track it."""
NARROW_WINDOWS, NARROW_CORRELATION = 6, 0.85
"""The same for one online task, whose slowdown is far more often its own affair."""
CRITICAL_HARM = math.log(2)
LONGEST_GAP = 3


@kernel
def watch(
    evidence: np.ndarray,
    bounds: np.ndarray,
    verdicts: np.ndarray,
    tenants: np.ndarray,
    machines: np.ndarray,
    quiet: int,
    muted: bool,
) -> None:
    for group in range(len(verdicts)):
        verdict, rows = verdicts[group], evidence[bounds[group] : bounds[group + 1]]
        machine = machines[verdict.machine].watch
        if machine.told and verdict.window > machine.troubled + quiet:
            verdict.lapsed, machine.told = machine.troubled + quiet, 0
        judged, victims, harm, streak, critical = _hear_victims(rows, tenants, verdict.window - machine.window)
        if not judged:
            continue
        if verdict.window - machine.window > DAY:
            machine.mean = machine.variance = 0
        if verdict.window - machine.window > LONGEST_GAP:
            machine.streak = 0
        machine.window = verdict.window
        machine.streak = min(machine.streak + 1, BROAD_WINDOWS) if victims >= max(2, judged / 2) else 0
        tracking = _blame(rows, tenants, machine, harm / judged, victims, verdict.least_rise)
        _keep_records(rows, tenants, victims / judged)
        broad, narrow = machine.streak == BROAD_WINDOWS, streak == NARROW_WINDOWS
        explained = (broad and tracking >= BROAD_CORRELATION) or (narrow and tracking >= NARROW_CORRELATION)
        if muted or not (explained or (machine.told and (broad or narrow))):
            continue
        machine.troubled = verdict.window
        if explained and (not machine.told or critical > machine.critical or victims >= MUCH_WORSE * machine.told):
            machine.critical = critical or (machine.told > 0 and machine.critical)
            machine.told, verdict.send, verdict.critical = victims, True, machine.critical


@inner
def _hear_victims(rows: np.ndarray, tenants: np.ndarray, gap: int) -> tuple[int, int, float, int, bool]:
    """Returns the tasks judged, the victims, their harm, and for online ones the longest streak and if it is grave."""
    judged, victims, harm, longest, critical = 0, 0, 0.0, 0, False
    for row in rows:
        own = tenants[row.tenant].watch
        if row.fresh:
            # A task that has just come is a rise from nothing.
            own.mean, own.variance, own.covariance, own.record = 0 if row.new else np.nan, 0, 0, -1
        row.record = own.record / 100 if own.record >= 0 else np.nan
        if row.fresh or gap > LONGEST_GAP or row.harm == 0:
            own.streak = 0
        judged += row.harm >= 0
        if row.harm > 0:
            victims, harm, own.streak = victims + 1, harm + row.harm, min(own.streak + 1, NARROW_WINDOWS)
            if row.online:
                longest, critical = max(longest, own.streak), critical or (row.harm >= CRITICAL_HARM and own.streak > 1)
    return judged, victims, harm, longest, critical


@inner
def _blame(rows: np.ndarray, tenants: np.ndarray, machine: Row, slowdown: float, victims: int, least: float) -> float:
    """Blames each tenant by the rise in its traffic, times its squared correlation. Returns the best correlation."""
    change, best = slowdown - machine.mean, 0.0
    machine.mean += RATE * change
    machine.variance = (1 - RATE) * (machine.variance + RATE * change * change)
    for row in rows:
        own = tenants[row.tenant].watch
        if math.isnan(row.traffic):
            continue
        if math.isnan(own.mean):
            own.mean = row.traffic
        rise = row.traffic - own.mean
        own.mean += RATE * rise
        own.variance = (1 - RATE) * (own.variance + RATE * rise * rise)
        own.covariance = (1 - RATE) * (own.covariance + RATE * rise * change)
        if victims > (row.harm > 0) and rise > least and own.covariance > 0:
            row.correlation = min(own.covariance / math.sqrt(own.variance * machine.variance + 1e-30), 1)
            row.blame = row.correlation**2 * rise
            best = max(best, row.correlation)
    return best


@inner
def _keep_records(rows: np.ndarray, tenants: np.ndarray, slowed_share: float) -> None:
    most = 1e-30
    for row in rows:
        most = max(most, row.blame)
    for row in rows:
        if row.bursting:
            own, percent = tenants[row.tenant].watch, 100 * slowed_share * row.blame / most
            own.record = round(percent if own.record < 0 else (2 * own.record + percent) / 3)
