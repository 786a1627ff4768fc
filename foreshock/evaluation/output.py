"""Writes an evaluation as text, as JSON, and as one HTML page that loads nothing."""

import json
import numbers
import textwrap
from dataclasses import asdict, replace

import pandas as pd

from foreshock.evaluation import Evaluation
from foreshock.evaluation.section import Section
from foreshock.report.chart import Figure
from foreshock.report.page import render
from records.schema import to_datetime
from records.wording import counted

FORMAT_VERSION = 1
WIDTH = 110


def as_text(evaluation: Evaluation) -> str:
    lines = textwrap.wrap(f"{evaluation.name}: {_introduction(evaluation)}", WIDTH)
    for section in evaluation.sections:
        lines += ["", title := _labelled(section.title, evaluation), "=" * len(title)]
        lines += [line for note in section.notes for line in textwrap.wrap(note, WIDTH, break_on_hyphens=False)]
        for cells in _tables(section):
            first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
            lines += ["", *("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells)]
    return "\n".join(lines)


def as_json(evaluation: Evaluation) -> str:
    """What is undefined is null."""
    head = asdict(replace(evaluation, sections=[]))
    head |= {name: to_datetime(head.pop(f"{name}_us")).isoformat() for name in ("from", "until")}
    sections = {
        section.name: {
            "in_sample": section.in_sample,
            "notes": section.notes,
            **{
                name: json.loads(rows.to_json(orient="index", double_precision=15))
                for name, rows in section.tables.items()
            },
        }
        for section in evaluation.sections
    }
    del head["sections"]
    return json.dumps({"format": FORMAT_VERSION, **head, "sections": sections}, indent=1)


def as_page(evaluation: Evaluation) -> str:
    sections = [
        {
            "name": section.name,
            "title": _labelled(section.title, evaluation),
            "notes": section.notes,
            "tables": _tables(section),
            "figures": [_titled(figure, evaluation) for figure in section.figures],
        }
        for section in evaluation.sections
    ]
    return render("evaluation.html", evaluation=evaluation, introduction=_introduction(evaluation), sections=sections)


def _introduction(evaluation: Evaluation) -> str:
    first, last = (f"{to_datetime(time_us):%F %H:%M}" for time_us in (evaluation.from_us, evaluation.until_us))
    learning = f"with {counted(evaluation.refits, 'refit')}, of which {evaluation.promotions} took over"
    return " ".join(
        [
            f"{'simulated data, ' if evaluation.simulated else ''}scored from {first} to {last} UTC.",
            f"The model is {evaluation.model}, {learning if evaluation.learned else 'kept as it is'}.",
            *evaluation.notes,
        ]
    )


def _labelled(title: str, evaluation: Evaluation) -> str:
    return f"{title} (simulated)" if evaluation.simulated else title


def _titled(figure: Figure, evaluation: Evaluation) -> Figure:
    """A figure can be saved as an image, away from its page."""
    title = figure["layout"]["title"]
    return figure | {"layout": figure["layout"] | {"title": title | {"text": _labelled(title["text"], evaluation)}}}


def _tables(section: Section) -> list[list[list[str]]]:
    """Returns each table as rows of cells, its header first."""
    return [
        [
            [heading.replace("_", " ") for heading in (name.upper(), *rows.columns)],
            *([str(label), *map(_cell, values)] for label, *values in rows.itertuples()),
        ]
        for name, rows in section.tables.items()
    ]


def _cell(value: float) -> str:
    """Never rounds some to none, or most to all."""
    if pd.isna(value):
        return "-"
    if isinstance(value, numbers.Integral):
        return f"{value:,}"
    if 0 < abs(value) < 0.01:
        return f"{value:#.3g}"
    return f"{value:.6f}" if 0.999 < value < 1 else f"{value:,.{1 if abs(value) >= 10 else 3}f}"
