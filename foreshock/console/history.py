"""The recent past of a few tasks, for the pages of alerts, jobs and tasks. Every lookup goes by index."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from foreshock.console import charts
from foreshock.console.answers import Answer, ask
from foreshock.console.cluster import LATEST, Cluster
from foreshock.console.reader import Row, query
from foreshock.console.tasks import ITS, LISTED, listed
from foreshock.report import figures as f
from foreshock.report.chart import Figure

RISK_LINES = (f.BLUE, f.ORANGE, f.GREEN, f.PURPLE)
MOST_MACHINE_LANES = 8
RUNS_A_TASK = 40

RUNS = query(
    "runs",
    f"""
    SELECT a.task, started_at, ended_at, outcome, reason, exit_code, machine, risk_at_start, before_trace,
        cpu_request, cpu_limit, memory_request, memory_limit
    FROM {LISTED}, LATERAL (
        SELECT * FROM attempts WHERE {ITS} AND started_at <= {{until}}
        ORDER BY started_at DESC, ended_at DESC LIMIT {{rows}}
    ) a
    ORDER BY t.place, started_at DESC, ended_at DESC
    """,
    rows=RUNS_A_TASK,
)
USAGE = query(
    "usage",
    """
    SELECT start_time, time, machine, cpu_avg, cpu_peak, memory_avg, memory_peak, memory_assigned, p.*
    FROM (
        SELECT * FROM usage WHERE cluster = {cluster} AND job = {job} AND task = {task} AND time <= {until}
        ORDER BY time DESC LIMIT {rows}
    ) u LEFT JOIN LATERAL (
        SELECT next_cpu_avg, next_memory_peak, memory_bound FROM predictions
        WHERE cluster = {cluster} AND job = {job} AND task = {task} AND time = u.time AND kind = 'window' LIMIT 1
    ) p ON true
    ORDER BY time
    """,
    rows=144,
)
RISKS = query(
    "risks",
    f"""
    SELECT t.task, time, risk, kind
    FROM {LISTED}, LATERAL (
        SELECT * FROM predictions WHERE {ITS}
            AND time BETWEEN {{since}} AND {{until}} AND risk IS NOT NULL
        ORDER BY time DESC LIMIT {{rows}}
    ) p
    ORDER BY t.place, time
    """,
    rows=400,
)


@dataclass(frozen=True)
class History:
    """`usage` is that of the first task."""

    cluster: Cluster
    tasks: Sequence[str]
    runs: Answer
    usage: Answer
    risks: Answer
    now: datetime

    @property
    def own_runs(self) -> list[Row]:
        return [run for run in self.runs.rows if run["task"] == self.tasks[0]]

    @property
    def earlier(self) -> datetime | None:
        """The time before which some of the first task's history is left out, if any is."""
        cuts = [self.usage.rows[0]["time"]] if self.usage.full else []
        cuts += [self.own_runs[-1]["started_at"]] if len(self.own_runs) >= RUNS_A_TASK else []
        return max(cuts, default=None)

    @property
    def window(self) -> timedelta:
        return charts.window_length(self.usage.rows)

    @property
    def memory_limit(self) -> float | None:
        """That of the first task's latest window."""
        return self._windows("memory")[-1]["limit"] if self.usage.rows else None

    def timeline(self) -> Figure | None:
        few_machines = 0 < len({run["machine"] for run in self.runs.rows} - {None}) <= MOST_MACHINE_LANES
        lane = "task" if len(self.tasks) > 1 else "machine" if few_machines else None
        return charts.timeline(self.runs.rows, lane, self.now)

    def memory(self) -> Figure | None:
        rows = self._windows("memory")
        series: list[charts.Series] = [
            ("Peak", charts.points(rows, "memory_peak"), f.BLUE, {}),
            ("Forecast", charts.points(rows, "next_memory_peak", ahead=True), f.GREEN, {"dash": "dot"}),
            ("95% bound", charts.points(rows, "memory_bound", ahead=True), f.ORANGE, {"dash": "dot", "width": 1.5}),
        ]
        if not any(row["memory_peak"] is not None for row in rows):
            series.insert(0, ("Average", charts.points(rows, "memory_avg"), f.BLUE, {}))
        return charts.lines([*series, *_ceilings(rows)], self.cluster.units.memory)

    def cpu(self) -> Figure | None:
        rows = self._windows("cpu")
        series: list[charts.Series] = [
            ("Peak", charts.points(rows, "cpu_peak"), f.SKY, {"width": 1}),
            ("Average", charts.points(rows, "cpu_avg"), f.BLUE, {}),
            ("Forecast", charts.points(rows, "next_cpu_avg", ahead=True), f.GREEN, {"dash": "dot"}),
        ]
        return charts.lines([*series, *_ceilings(rows)], self.cluster.units.cpu)

    def risk(self) -> Figure | None:
        series: list[charts.Series] = []
        labels = f.told_apart(self.tasks, f.LONGEST_LABEL)
        for task, label, colour in zip(self.tasks, labels, RISK_LINES, strict=False):
            scored = [(row["time"], row["risk"]) for row in self.risks.rows if row["task"] == task]
            latest = next((run for run in self.runs.rows if run["task"] == task), None)
            if scored and latest:  # a risk holds until the next, or the end of its run
                scored.append((max(min(latest["ended_at"] or self.now, self.now), scored[-1][0]), scored[-1][1]))
            series.append((f"Task {label}" if self.tasks[1:] else "Risk", scored, colour, {"shape": "hv"}))
        return charts.lines(series, "%")

    def _windows(self, resource: str) -> list[Row]:
        """Gives each window the request and the limit of its run. Google's limit is the memory assigned."""
        runs, windows = self.own_runs[::-1], []
        for row in self.usage.rows:
            place = bisect_left(runs, row["time"], key=lambda run: run["started_at"])
            run = runs[place - 1] if place else {}
            limit = run.get(f"{resource}_limit") or row.get(f"{resource}_assigned") or None
            windows.append(row | {"limit": limit, "request": run.get(f"{resource}_request") or None})
        return windows


def _ceilings(rows: list[Row]) -> list[charts.Series]:
    ceilings: list[charts.Series] = [("Limit", charts.points(rows, "limit"), f.RED, {"dash": "dash", "shape": "vh"})]
    if any(row["request"] and abs(row["request"] - (row["limit"] or 0)) > 0.01 * row["request"] for row in rows):
        ceilings.append(("Request", charts.points(rows, "request"), f.GREY, {"dash": "dash", "shape": "vh"}))
    return ceilings


def history(cluster: Cluster, job: str, tasks: Sequence[str], until: str = LATEST) -> History:
    about = {"cluster": cluster.name, "job": job, "until": until}
    runs = ask(RUNS, tasks=listed(tasks), **about)
    usage = ask(USAGE, task=tasks[0], **about)
    now = cluster.seen if until == LATEST else min(cluster.seen, datetime.fromisoformat(until))
    # Predictions are not kept in order across their kinds, so only a first time bounds what is read.
    firsts = [run["started_at"] for run in runs.rows] + [row["start_time"] for row in usage.rows]
    since = usage.rows[0]["start_time"] if usage.full else min(firsts, default=now)
    risks = ask(RISKS, tasks=listed(tasks[: len(RISK_LINES)]), since=since.isoformat(), **about)
    return History(cluster, tasks, runs, usage, risks, now)
