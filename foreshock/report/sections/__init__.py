"""The report's sections, in order. A new one is a file here and a line in the table."""

from dataclasses import dataclass

from foreshock.report.chart import Chart
from foreshock.report.sections import (
    colocation,
    daily,
    durations,
    events,
    factors,
    jobs,
    killers,
    last_usage,
    machines,
    policies,
    resources,
    sizing,
    waste,
)


@dataclass(frozen=True)
class Section:
    part: str
    title: str
    charts: list[Chart]


SECTIONS = (
    Section("Workload", "Requested and used", resources.CHARTS),
    Section("Workload", "Jobs and tasks", jobs.CHARTS),
    Section("Workload", "Events", events.CHARTS),
    Section("Workload", "Durations", durations.CHARTS),
    Section("Workload", "Machines", machines.CHARTS),
    Section("Failures", "What failures cost, and where", waste.CHARTS),
    Section("Failures", "Failed against finished", factors.CHARTS),
    Section("Failures", "Usage before the end", last_usage.CHARTS),
    Section("Killer tasks and policy", "Tasks that keep failing", killers.CHARTS),
    Section("Killer tasks and policy", "What a policy would change", policies.CHARTS),
    Section("Colocation", "The daily profile", daily.CHARTS),
    Section("Colocation", "Neighbours", colocation.CHARTS),
    Section("Right-sizing", "Recommended requests", sizing.CHARTS),
)
