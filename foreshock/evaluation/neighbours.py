"""Victims, `interference` alerts and their suspects against the simulator's ground truth.

An alert is right if it opened in a victim's window. A machine's episode is found if an alert was open during it.
"""

from pathlib import Path

import pandas as pd

from foreshock.evaluation.interference import classified
from foreshock.evaluation.measures import THRESHOLD
from foreshock.evaluation.recording import Recording
from foreshock.evaluation.section import OURS, Section, share, table
from foreshock.evaluation.spells import alert_spells, rule_spells
from foreshock.evaluation.truth import read_truth
from records.results import AlertChange
from records.schema import MINUTE_US
from streams.machines.layout import WINDOW_US

SLOWED = 1.2
"""The true slowdown from which a window counts as a victim's."""
_TASK = ["job", "task"]
_WINDOW = ["machine", "time_us"]


def neighbours(recording: Recording) -> Section:
    section = Section("neighbours", "Noisy neighbours, against the truth")
    if recording.truth is None or recording.tenants is None:
        return section.lacking("only a simulated trace's truth/ folder says who slowed whom")
    tenants = recording.tenants[recording.tenants["time_us"] >= recording.from_us]
    truth = _slowed(recording.truth, recording.zero_us).merge(tenants[[*_WINDOW, *_TASK]])
    read = tenants[tenants["cpi"].notna()].merge(truth, "left")
    slowed, labelled = (read["slowdown"] >= SLOWED).to_numpy(), (read["cpi"] > read["cpi_threshold"]).to_numpy()
    judged = read["cpi_threshold"].notna().to_numpy()
    section.tables["victim_windows"] = table(
        {
            f"{OURS}: PCA-GNB": classified(slowed, (read["interference_score"] >= THRESHOLD).to_numpy()),
            f"{OURS}: the label": classified(slowed, labelled),
            f"{OURS}: the label, where there is a norm": classified(slowed[judged], labelled[judged]),
            "rule: CPI 20% above the last": classified(slowed, (read["cpi"] > SLOWED * read["last_cpi"]).to_numpy()),
        }
    )
    victims, quiet_us = truth[truth["slowdown"] >= SLOWED], recording.policy.quiet_minutes * MINUTE_US
    changes = [change for change in recording.alerts if change.kind == "interference"]
    opened = [change for change in changes if change.change == "opened" and change.time_us >= recording.from_us]
    spells = {
        OURS: alert_spells(changes, "interference", "machine"),
        "rule: any task above its threshold": rule_spells(read[labelled], "machine", quiet_us),
    }
    episodes = rule_spells(victims, "machine", quiet_us)
    rows = {name: judge_alerts(each, episodes, victims, recording.from_us) for name, each in spells.items()}
    section.tables["alerts"] = table(rows)
    if opened:
        section.tables["named_victims"] = table({OURS: _named_victims(opened, read[slowed], truth)})
        section.tables["first_suspect"] = table(_suspects(opened, tenants, truth))
    section.notes.append(
        f"A window is a victim's if its true slowdown is {SLOWED} or more; those with no CPI reading are left out. An "
        "episode is a machine's run of such windows, with no gap longer than an alert's quiet time. It is found if an "
        "alert was open during it, and an alert is true if it opened in such a window. Victims and suspects are those "
        "named as an alert opened; a false alert's first suspect counts as wrong."
    )
    return section


def judge_alerts(spells: pd.DataFrame, episodes: pd.DataFrame, victims: pd.DataFrame, from_us: int) -> dict[str, float]:
    """`spells` and `episodes` have machine, opened_us, last_us and closed_us; `victims` has machine and time_us."""
    pairs = episodes.reset_index(names="episode").merge(spells, on="machine", suffixes=("", "_alert"))
    overlap = (pairs["opened_us_alert"] <= pairs["last_us"]) & (pairs["closed_us_alert"] > pairs["opened_us"])
    opened = spells[spells["opened_us"] >= from_us].rename(columns={"opened_us": "time_us"})
    precision = share(len(opened.merge(victims[_WINDOW].drop_duplicates())), len(opened))
    recall = share(pairs["episode"][overlap].nunique(), len(episodes))
    return {"episodes": len(episodes), "alerts": len(opened), **_with_f1(precision, recall)}


def _slowed(folder: Path, zero_us: int) -> pd.DataFrame:
    """Returns each slowed task's worst slowdown in each machine's window, with its culprit."""
    ids = {"machine_id": "machine", "collection_id": "job", "instance_index": "task"}
    ids |= {"culprit_collection_id": "culprit_job", "culprit_instance_index": "culprit_task"}
    rows = read_truth(folder / "victims.parquet", [*ids, "end_time", "slowdown"])
    rows = rows.astype(dict.fromkeys(ids, str)).rename(columns=ids)
    rows["time_us"] = -(-(rows.pop("end_time") + zero_us) // WINDOW_US) * WINDOW_US
    return rows.sort_values("slowdown").drop_duplicates([*_WINDOW, *_TASK], keep="last")


def _with_f1(precision: float, recall: float) -> dict[str, float]:
    return {"precision": precision, "recall": recall, "f1": share(2 * precision * recall, precision + recall)}


def _named(opened: list[AlertChange], key: str, most: int | None = None) -> pd.DataFrame:
    rows = [(a.subject, a.time_us, each["job"], each["task"]) for a in opened for each in a.evidence[key][:most]]
    return pd.DataFrame(rows, columns=[*_WINDOW, *_TASK])


def _named_victims(opened: list[AlertChange], victims: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    """A task that is named is right if it was slowed at all."""
    named = _named(opened, "victims")
    victims = victims.merge(named[_WINDOW].drop_duplicates())
    precision, recall = share(len(named.merge(truth)), len(named)), share(len(named.merge(victims)), len(victims))
    return {"named": len(named), **_with_f1(precision, recall)}


def _suspects(opened: list[AlertChange], tenants: pd.DataFrame, truth: pd.DataFrame) -> dict[str, dict[str, float]]:
    """The right answer is the task that slowed the most others in that window."""
    first = _named(opened, "suspects", 1)
    blamed = truth.groupby([*_WINDOW, "culprit_job", "culprit_task"]).size().sort_values().reset_index(name="victims")
    culprits = blamed.drop_duplicates(_WINDOW, keep="last").rename(columns=lambda name: name.removeprefix("culprit_"))
    usual = tenants.groupby(["machine", *_TASK])["cpu"].transform("median")
    there = tenants.assign(rise=tenants["cpu"] - usual, traffic=tenants["cpu"] * tenants["mai"]).merge(first[_WINDOW])
    rules = {"most CPU": "cpu", "greatest rise in CPU": "rise", "most memory traffic": "traffic"}
    picks = {OURS: first} | {
        f"rule: {name}": there.sort_values(by, ascending=False).drop_duplicates(_WINDOW) for name, by in rules.items()
    }
    return {
        name: {"alerts": len(first), "right": share(len(picked[[*_WINDOW, *_TASK]].merge(culprits)), len(first))}
        for name, picked in picks.items()
    }
