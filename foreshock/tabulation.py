"""Prints a query's answer as a table, CSV or JSON."""

import csv
import json
import re
from collections.abc import Callable
from itertools import chain, islice
from types import SimpleNamespace
from typing import TextIO

from foreshock.terminal import printable
from records.wording import counted
from storage.query import Answer, Shape

ROWS_PER_PAGE = 1000
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[+-]?\d+)?")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(answer: Answer, out: TextIO) -> None:
    """Columns are as wide as each page of rows needs, so that memory is bounded and no value is cut."""
    names = [name for name, _ in answer.columns]
    aligns = [str.rjust if shape == "number" else str.ljust for _, shape in answer.columns]
    rows = ([printable(cell or "").replace("\n", " ") for cell in row] for row in answer.rows)
    pages, count = iter(lambda: [*islice(rows, ROWS_PER_PAGE)], []), 0
    for page in chain([next(pages, [])], pages):  # with no rows, there is still a header
        widths = [max(map(len, column)) for column in zip(names, *page, strict=True)]
        for row in (names, ["-" * width for width in widths], *page):
            cells = (align(cell, width) for align, cell, width in zip(aligns, row, widths, strict=True))
            print("  ".join(cells).rstrip(), file=out)
        count += len(page)
    print(f"({counted(count, 'row')})", file=out)


def write_csv(answer: Answer, out: TextIO) -> None:
    # The writer quotes only the line breaks that it ends lines with. A bare \r would begin a new row, and a new cell.
    writer = csv.writer(SimpleNamespace(write=lambda line: out.write(line.removesuffix("\r\n") + "\n")))
    writer.writerow(as_text_cell(name) for name, _ in answer.columns)
    texts = [shape == "text" for _, shape in answer.columns]
    writer.writerows(
        [as_text_cell(cell) if text and cell else cell for text, cell in zip(texts, row, strict=True)]
        for row in answer.rows
    )


def as_text_cell(cell: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(cell) else cell


def write_json(answer: Answer, out: TextIO) -> None:
    """Writes one array of objects."""
    keys = [(f"{json.dumps(name)}: ", _ENCODERS.get(shape, json.dumps)) for name, shape in answer.columns]
    out.write("[")
    for number, row in enumerate(answer.rows):
        members = (
            key + ("null" if cell is None else encode(cell)) for (key, encode), cell in zip(keys, row, strict=True)
        )
        out.write(f"{',' if number else ''}\n{{{', '.join(members)}}}")
    out.write("\n]\n")


_ENCODERS: dict[Shape, Callable[[str], str]] = {
    "number": lambda cell: cell if cell[-1].isdigit() else json.dumps(cell),  # NaN and Infinity are not JSON
    "boolean": lambda cell: "true" if cell == "t" else "false",
    "json": str,
    "time": lambda cell: json.dumps(re.sub(r"^(\S+) (\S+)\+00$", r"\1T\2Z", cell)),
}

WRITERS = {"table": write_table, "csv": write_csv, "json": write_json}
