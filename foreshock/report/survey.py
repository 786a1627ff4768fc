"""Answers charts for a cluster: from queries to findings and figures, for any page to show."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from foreshock.report.chart import Chart, Panel
from foreshock.report.sections import SECTIONS, Section, policies
from foreshock.report.snapshot import Snapshot, snapshot
from foreshock.report.subject import Subject, find_subject
from storage.database import Database

QUERIES_AT_ONCE = 3


@dataclass(frozen=True)
class Survey:
    subject: Subject
    sections: list[tuple[Section, list[Panel]]]


def survey(database: Database, cluster: str | None, sections: Sequence[Section] = SECTIONS) -> Survey:
    """Reads one snapshot, and writes nothing. Without a name, takes the only cluster. Raises ForeshockError."""
    with snapshot(database) as stored, ThreadPoolExecutor(QUERIES_AT_ONCE) as pool:
        subject = find_subject(stored, cluster)
        charts = [chart for section in sections for chart in section.charts]
        charts.sort(key=lambda chart: chart is not policies.prices)  # the slowest goes first
        panels = dict(zip(charts, pool.map(lambda chart: _answer(stored, subject, chart), charts), strict=True))
    return Survey(subject, [(section, [panels[chart] for chart in section.charts]) for section in sections])


def _answer(stored: Snapshot, subject: Subject, chart: Chart) -> Panel:
    if chart is policies.prices:
        return policies.priced(stored, subject)
    query = chart.sql(subject.name)
    return chart.panel(query, stored.rows(query), subject.units)
