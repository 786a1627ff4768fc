"""The `interference` alert: when it is sent, and what it says."""

import math
from typing import Any

import numpy as np

from records.policy import Policy
from streams.ledger import Key, Report, rounded
from streams.machines.closed import Closed, first_known
from streams.machines.judging import Judgement
from streams.machines.layout import WINDOW_S, WINDOW_US
from streams.machines.state import Machines
from streams.machines.watch import EVIDENCE, VERDICT, watch

KIND = "interference"
MOST_VICTIMS, MOST_SUSPECTS = 20, 5
LEAST_RISE = 0.02
"""A suspect's traffic has risen by this share of the machine's CPU."""
IDLE = 0.25
"""A task that uses less than this share of its usual CPU has a high CPI for that reason."""


def raise_alerts(state: Machines, closed: Closed, judgement: Judgement, policy: Policy) -> np.ndarray:
    """Returns each tenant's record before the window: the share of its bursts that it was blamed for, or NaN."""
    evidence, verdicts = np.zeros(len(closed), EVIDENCE), np.zeros(len(closed.sizes), VERDICT)
    for name in ("tenant", "fresh", "online"):
        evidence[name] = closed[name]
    evidence["new"] = closed["started"] & (closed["began"] == closed["window"])
    evidence["bursting"] = closed.burst > 0.5
    evidence["traffic"] = closed.likely_cpu * first_known(closed.appetite, np.float32(1))
    # A task that always runs above its job's norm has not been slowed.
    unchanged = (closed["readings"] > 3) & (np.log(closed["cpi"]) - closed["usual"] < judgement.excess / 2)
    excused = unchanged | (closed["cpu"] < IDLE * closed["usual_cpu"])
    evidence["harm"] = np.abs(judgement.excess.clip(max=1.5) * (judgement.interfered & ~excused))
    verdicts["machine"], verdicts["window"] = closed.of_groups("machine"), closed.of_groups("window")
    verdicts["least_rise"] = LEAST_RISE * closed.cpu_scale[closed.firsts]
    muted = policy.mutes(KIND)
    watch(evidence, closed.bounds, verdicts, state.tenants.used, state.machines.used, _quiet(policy), muted)
    for group in np.flatnonzero(verdicts["send"] | (verdicts["lapsed"] > 0)):
        verdict, machine = verdicts[group], closed.machines[group].as_py()
        if verdict["lapsed"]:
            _resolve(state, machine, int(verdict["lapsed"]), policy)
        if verdict["send"]:
            report = _report(closed, judgement, evidence, int(group), bool(verdict["critical"]))
            state.ledger.send(_key(machine), report, int(closed.ends_us[group]))
    return evidence["record"]


def resolve_quiet(state: Machines, policy: Policy) -> None:
    """Resolves the alerts of machines that have been quiet for long enough, in the windows that are closed."""
    machines = state.machines.used
    due = machines["watch"]["troubled"] + _quiet(policy)
    for slot in np.flatnonzero((machines["watch"]["told"] > 0) & (due < state.window)):
        machines["watch"]["told"][slot] = 0
        _resolve(state, state.heap.text(int(machines["name"][slot])) or "", int(due[slot]), policy)


def _key(machine: str) -> Key:
    return KIND, "machine", machine


def _quiet(policy: Policy) -> int:
    return math.ceil(policy.quiet_minutes * 60 / WINDOW_S)


def _resolve(state: Machines, machine: str, window: int, policy: Policy) -> None:
    reason = f"No slowdown has been seen on the machine for {policy.quiet_minutes:g} minutes."
    state.ledger.resolve(_key(machine), window * WINDOW_US, reason)


def _report(closed: Closed, judgement: Judgement, evidence: np.ndarray, group: int, critical: bool) -> Report:
    rows = np.arange(closed.bounds[group], closed.bounds[group + 1])
    harm, blame = evidence["harm"][rows], evidence["blame"][rows]
    slowed = rows[np.lexsort((-harm, ~closed["online"][rows], ~(harm > 0)))][: (harm > 0).sum()]
    blamed = rows[np.argsort(-blame, kind="stable")][: min((blame > 0).sum(), MOST_SUSPECTS)]
    victims = [
        _named(
            closed, row, cpi=closed["cpi"][row], cpi_norm=judgement.norm[row], slowdown=np.exp(judgement.excess[row])
        )
        for row in slowed[:MOST_VICTIMS]
    ]
    suspects = [
        _named(
            closed,
            row,
            blame=evidence["blame"][row] / blame.sum(),
            correlation=evidence["correlation"][row],
            **{name: closed[name][row] for name in ("cpu", "usual_cpu", "cpu_request", "mai", "usual_mai")},
        )
        for row in blamed
    ]
    machine, online = closed.machines[group].as_py(), int(closed["online"][slowed].sum())
    slowdown, first = float(np.exp(np.median(judgement.excess[slowed]))), suspects[0]
    summary = (
        f"{len(slowed)} {'task' if len(slowed) == 1 else 'tasks'} on machine {machine} ({online} online) "
        f"{'has' if len(slowed) == 1 else 'have'} {slowdown:.1f} times the usual CPI. The first suspect is "
        f"{'online' if first['online'] else 'offline'} task {first['task']} of job {first['job']}, whose usage rose "
        f"with the slowdown (correlation {first['correlation']:.2f})."
    )
    found = {
        "victims": victims,
        "suspects": suspects,
        "slowdown": rounded(slowdown),
        "online_victims": online,
        "judged_tasks": int((harm >= 0).sum()),
        "platform": closed.platforms[group].as_py(),
    }
    known = {name: value for name, value in found.items() if value is not None}
    return Report("critical" if critical else "warning", len(slowed), summary, known)


def _named(closed: Closed, row: int, **figures: float) -> dict[str, Any]:
    who = {"job": closed.jobs[row].as_py(), "task": closed.tasks[row].as_py(), "online": bool(closed["online"][row])}
    return who | {name: rounded(value) for name, value in figures.items() if math.isfinite(value)}
