"""What one part of an evaluation finds."""

from dataclasses import dataclass, field

import pandas as pd

from foreshock.report.chart import Figure

OURS = "Foreshock"
"""The name of the product's own row in a table."""


@dataclass
class Section:
    """`name` and the keys of `tables` are keys of the JSON. With no tables, the notes say what the trace lacks."""

    name: str
    title: str
    notes: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)
    in_sample: bool = False

    def lacking(self, reason: str) -> "Section":
        self.notes.append(f"Not measured: {reason}.")
        return self


def table(rows: dict[str, dict[str, float]]) -> pd.DataFrame:
    """Keeps the rows and columns in order, and counts as integers even where a row has none."""
    names = dict.fromkeys(name for row in rows.values() for name in row)
    columns = {name: [row.get(name) for row in rows.values()] for name in names}
    return pd.DataFrame({name: pd.array(values) for name, values in columns.items()}, index=list(rows))


def share(part: float, whole: float) -> float:
    """A share of nothing is unknown."""
    return float(part / whole) if whole else float("nan")
