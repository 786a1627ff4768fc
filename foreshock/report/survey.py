"""Answers charts for a cluster: from queries to findings and figures, for any page to show."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from foreshock.report.chart import Panel
from foreshock.report.sections import SECTIONS, Section
from foreshock.report.snapshot import snapshot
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
        panels = dict(zip(charts, pool.map(lambda chart: chart.answer(stored, subject), charts), strict=True))
    return Survey(subject, [(section, [panels[chart] for chart in section.charts]) for section in sections])
