"""What `sacct --parsable2` and `--parsable` print. It is not CSV: nothing is quoted, and a name can hold a bar."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from replay.files.lines import Lines, read_blocks, sift_text, split_lines
from replay.files.rows import Key, Rows, UnreadableError
from replay.formats.slurm.columns import FREE_TEXT

_FREE = {name.lower() for name in FREE_TEXT}
_TIME = r"(?:\d{4}-[\d:T-]+|\d{9,10}|Unknown|None)?"
_SHAPES = {
    **dict.fromkeys(("submit", "eligible", "start", "end"), _TIME),
    **dict.fromkeys(("jobid", "jobidraw"), r"\d[^|]*"),
    "state": r"[A-Z_]{6,}(?: by \d+)?",
    "exitcode": r"(?:\d+:\d+)?",
}
"""Where several columns are free text, those between them show which one holds the extra bars."""
_HEADLESS = re.compile(r"(?=.*\|)(?=(.*\|)?(COMPLETED|FAILED|CANCELLED|RUNNING|PENDING|TIMEOUT)\b)")
_FIXED_WIDTH = re.compile(r"^(?=.*\bJobID\b).*\r?\n-{3,}( +-+)+ *\r?$", re.MULTILINE)
_BY_COMMAS = re.compile(r'(?=.*\bJobID\b).*TRES.*\n[^"]*,cpu=\d+,')
_HOW = "write it with `sacct --parsable2` and its header, or with `sacct --json`"


@dataclass(frozen=True)
class Parsable:
    path: Path
    separator: str
    header: str
    header_line: int
    sequences: list[list[Key]] = field(default_factory=list)

    @property
    def names(self) -> dict[Key, str]:
        return dict(enumerate(name.strip() for name in self.header.split(self.separator)))

    def unlisted(self, name: str) -> list[Key]:
        return []

    def rows(self, keys: Sequence[Key], block_bytes: int, texts: Sequence[Key]) -> Iterator[Rows]:
        number, width = 1, len(self.names)
        for block in read_blocks(self.path, block_bytes):
            broken: list[pa.Table] = []
            lines = split_lines(block, number)
            number += len(lines.text)
            lines = sift_text(lines.keep(pc.greater(lines.numbers, self.header_line)), block, broken)
            lines = lines.without_blank(" \t\n|")
            lines = lines.keep(pc.not_equal(_bare(lines), self.header))  # Exports that were joined repeat it.
            widths = pc.add(pc.count_substring(lines.text, self.separator), 1)
            lines.cut_off(pc.greater_equal(widths, width), "")
            reasons = pc.binary_join_element_wise(f"expected {width} fields, found", widths.cast(pa.string()), " ")
            cells = self._cells(_bare(lines), keys, pc.equal(widths, width))
            good = cells[keys[0]].is_valid()
            lines = lines.sift(good, reasons, broken)
            kept = {key: column.filter(good) for key, column in cells.items()}
            yield Rows(kept, lines.numbers, lines.text.take, tuple(broken))

    def _cells(self, text: pa.Array, keys: Sequence[Key], regular: pa.Array) -> dict[Key, pa.Array]:
        """All cells are null in a row that cannot be split, or can be in several ways."""
        split = pc.split_pattern(pc.if_else(regular, text, None), self.separator)
        cells = {key: pc.list_element(split, key) for key in keys}
        if not regular.false_count or self.separator != "|":
            return cells
        odd = pc.if_else(regular, None, text)
        early, late = (pc.extract_regex(odd, self._pattern(free)) for free in (".*", ".*?"))
        certain = early.is_valid()
        for key in keys:
            if self.names[key].lower() not in _FREE:
                certain = pc.and_(certain, pc.equal(pc.struct_field(early, key), pc.struct_field(late, key)))
        return {key: pc.coalesce(cells[key], pc.if_else(certain, pc.struct_field(early, key), None)) for key in keys}

    def _pattern(self, free: str) -> str:
        names = [name.lower() for name in self.names.values()]
        shapes = [free if name in _FREE else _SHAPES.get(name, "[^|]*" if name else "") for name in names]
        return "^" + r"\|".join(f"(?P<cell{index}>{shape})" for index, shape in enumerate(shapes)) + "$"


def _bare(lines: Lines) -> pa.Array:
    return pc.ascii_rtrim(lines.text, "\n")


def open_parsable(path: Path, head: str) -> Parsable | None:
    """Returns None for any other file, such as one that a spreadsheet has saved again as CSV."""
    lines = head.split("\n")
    for number, line in enumerate(lines, 1):
        names = {name.strip().lower() for name in line.split("|")}
        if "state" in names and names & {"jobid", "jobidraw"}:
            return Parsable(path, "|", line, number)
    if _FIXED_WIDTH.search(head):
        raise UnreadableError(f"is sacct's table for the screen, which cuts values short: {_HOW}")
    if _BY_COMMAS.match(head):
        raise UnreadableError(f"has commas between sacct's columns, and also inside them: {_HOW}")
    if _HEADLESS.match(lines[0]):
        raise UnreadableError(f"looks like sacct's output, but has no header to say what its columns are: {_HOW}")
    return None
