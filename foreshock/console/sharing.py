"""How a machine has been shared lately, for its page and for those of its alerts."""

from dataclasses import dataclass

from foreshock.console import charts
from foreshock.console.answers import Answer
from foreshock.console.cluster import Cluster
from foreshock.console.reader import query
from foreshock.report import figures as f
from foreshock.report.chart import Figure

OF_MACHINE = "cluster = {cluster} AND machine = {machine}"

WINDOWS = query(
    "machine-windows",
    f"""
    SELECT time - interval '5 minutes' AS start_time, time, tasks, victims, slowdown,
        online_cpu, offline_cpu, cpu_capacity, online_memory, offline_memory, memory_capacity
    FROM machine_windows WHERE {OF_MACHINE} AND time <= {{until}}
    ORDER BY time DESC LIMIT {{rows}}
    """,
    rows=144,
)


@dataclass(frozen=True)
class Sharing:
    cluster: Cluster
    windows: Answer

    def used(self, resource: str) -> Figure | None:
        series: list[charts.Series] = [
            ("Online", self._points(f"online_{resource}"), f.BLUE, {}),
            ("Offline", self._points(f"offline_{resource}"), f.ORANGE, {}),
            ("Capacity", self._points(f"{resource}_capacity"), f.GREY, {"dash": "dash"}),
        ]
        return charts.lines(series, self.cluster.units.of(resource))

    def slowdown(self) -> Figure | None:
        return charts.lines([("Slowdown", self._points("slowdown"), f.RED, {})], "times the usual CPI")

    def _points(self, column: str) -> charts.Points:
        return charts.points(self.windows.rows[::-1], column)
