"""How a chart is declared: a query, and a function from its rows to figures and findings. It knows no page."""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
from psycopg import sql

from foreshock.report.snapshot import Snapshot
from foreshock.report.subject import Subject, Units

Figure = dict[str, Any]
"""Plotly's `data` and `layout`. Names from the cluster are already escaped for Plotly's own markup."""


@dataclass(frozen=True)
class Missing:
    """Says what the cluster's records lack, in place of a figure."""

    reason: str


Parts = Iterator[Figure | Missing | str]
"""What a chart yields. A string is a finding: a plain sentence, which must make sense away from its chart."""


@dataclass(frozen=True)
class Panel:
    """A chart, answered for one cluster. `source` is the SQL, or else the command, that gives `rows`. All is text."""

    name: str
    title: str
    note: str
    language: str
    source: str
    rows: pd.DataFrame
    findings: list[str]
    figures: list[Figure]
    missing: list[str]
    assumptions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Chart:
    """`query` has `{cluster}` for the name, and a bounded number of rows. If it has none, `missing` says why."""

    title: str
    query: str
    missing: str
    note: str
    draw: Callable[[pd.DataFrame, Units], Parts]

    def answer(self, stored: Snapshot, subject: Subject) -> Panel:
        query = sql.SQL(textwrap.dedent(self.query).strip()).format(cluster=subject.name).as_string()
        return self.panel("SQL", query, stored.rows(query), subject.units)

    def panel(self, language: str, source: str, rows: pd.DataFrame, units: Units) -> Panel:
        parts = list(self.draw(rows, units)) if len(rows) else [Missing(self.missing)]
        return Panel(
            name="-".join(self.title.lower().replace(",", "").split()),
            title=self.title,
            note=self.note,
            language=language,
            source=source,
            rows=rows,
            findings=[part for part in parts if isinstance(part, str)],
            figures=[part for part in parts if isinstance(part, dict)],
            missing=[part.reason for part in parts if isinstance(part, Missing)],
        )


def chart(title: str, query: str, missing: str, note: str = "") -> Callable[[Callable[..., Parts]], Chart]:
    return lambda draw: Chart(title, query, missing, note, draw)


def split(rows: pd.DataFrame, column: str, lacks: dict[str, str], draw: Callable[[Any, pd.DataFrame], Figure]) -> Parts:
    """Draws one figure for each value of `column` in `lacks`, which says what is missing if no row has the value."""
    for value, reason in lacks.items():
        own = rows[rows[column] == value]
        yield draw(value, own) if len(own) else Missing(reason)
