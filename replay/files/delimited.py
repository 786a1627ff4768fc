"""CSV files. Rows are found and counted before Arrow parses them, so that a bad row has a line and harms no other."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from records import strings
from records.schema import contiguous
from replay.files.lines import MAX_ROW_BYTES, Lines, read_blocks, sift_text, split_lines
from replay.files.rows import Key, Rows

_SEPARATORS = ",;\t|"
_QUOTED = r'"(?:[^"]|"")*"'
_NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d([eE][-+]?\d+)?\s*")
_BAR_LIST = re.compile(r'(?<=[,;\t"])\d+(\|\d+){2,}(?=[,;\t"\n]|$)')
"""A cell such as 40|41|42, whose bars may outnumber the row's separators."""
_HEAD_LINES = 200


@dataclass(frozen=True)
class CsvSheet:
    path: Path
    separator: str
    names: dict[Key, str]
    header_line: int
    """0 if there is no header."""
    sequences: list[list[Key]]

    def unlisted(self, name: str) -> list[Key]:
        return []

    def rows(self, keys: Sequence[Key], block_bytes: int, texts: Sequence[Key]) -> Iterator[Rows]:
        number, held = 1, ""
        for block in read_blocks(self.path, block_bytes):
            block = held + block
            lines = split_lines(block, number)
            number += len(lines.text)
            lines, open_lines = self._join_quoted(lines) if '"' in block else (lines, [])
            number, held = number - len(open_lines), "".join(open_lines)
            yield self._parse(lines, block, keys)
        if held:
            yield self._parse(split_lines(held, number), held, keys)

    def _well_quoted(self, text: pa.Array) -> pa.Array:
        cell = rf'(?:{_QUOTED}|[^"\n{self.separator}]*)'
        return pc.match_substring_regex(text, rf"^{cell}(?:[{self.separator}]{cell})*\n?$")

    def _join_quoted(self, lines: Lines) -> tuple[Lines, list[str]]:
        """Joins the lines of rows whose quoted cells hold line feeds. Also returns those of a row that is still open.

        Such a row runs from one line with an odd number of quotes to the next. Only pairs that make a well-quoted
        row are joined, or else one stray quote would turn the rest of the file inside out.
        """
        odd = np.flatnonzero(lines.count('"') % 2)
        if not len(odd):
            return lines, []
        offsets, count = strings.offsets(lines.text), len(lines.text)
        spans = pc.binary_join_element_wise(_spans(lines, offsets[odd]), lines.text.take(odd[1:]), "")
        joined = self._well_quoted(spans).to_numpy(zero_copy_only=False)
        # Two stray quotes can look like a pair, but the rows between them are whole.
        full = lines.count(self.separator) == len(self.names) - 1
        whole = full & pc.match_substring_regex(lines.text, r"^\d").to_numpy(zero_copy_only=False)
        joined &= ~whole[odd[:-1] + 1]
        joined[1:] &= ~joined[:-1]
        depth = np.zeros(count + 1, np.int32)
        depth[odd[:-1][joined] + 1] += 1
        depth[odd[1:][joined] + 1] -= 1
        continues = depth.cumsum()[:-1] > 0
        is_open = not continues[odd[-1]] and offsets[-1] - offsets[odd[-1]] <= MAX_ROW_BYTES
        end = odd[-1] if is_open else count
        starts = np.flatnonzero(~continues[:end])
        rows = Lines(_spans(lines, offsets[np.append(starts, end)]), lines.numbers.take(starts))
        return rows, lines.text[end:].to_pylist()

    def _parse(self, lines: Lines, block: str, keys: Sequence[Key]) -> Rows:
        broken: list[pa.Table] = []
        lines = sift_text(lines.keep(pc.greater(lines.numbers, self.header_line)), block, broken)
        lines = lines.without_blank(f' "\t\n{self.separator}')
        if quoted := '"' in block:
            good = self._well_quoted(lines.text)
            lines.cut_off(good, r'"?\d')
            lines = lines.sift(good, "a quote is not closed, or stands inside a cell", broken)
        # Arrow refuses a block that has a row of another width. Only then are the fields counted.
        try:
            cells = self._cells(lines, keys, quoted)
        except pa.ArrowInvalid:
            lines = self._sift_widths(lines, broken)
            cells = self._cells(lines, keys, quoted)
        return Rows(cells, lines.numbers, lines.text.take, tuple(broken))

    def _sift_widths(self, lines: Lines, broken: list[pa.Table]) -> Lines:
        bare = Lines(pc.replace_substring_regex(lines.text, _QUOTED, "q"), lines.numbers)
        widths, width = pa.array(bare.count(self.separator) + 1), len(self.names)
        lines.cut_off(pc.greater_equal(widths, width), r'"?\d')
        reasons = pc.binary_join_element_wise(f"expected {width} fields, found", widths.cast(pa.string()), " ")
        return lines.sift(pc.equal(widths, width), reasons, broken)

    def _cells(self, lines: Lines, keys: Sequence[Key], quoted: bool) -> dict[Key, pa.Array]:
        if not len(lines.text):
            return dict.fromkeys(keys, lines.text)
        data = strings.characters(lines.text)
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)),
            pyarrow.csv.ReadOptions(
                column_names=[str(key) for key in self.names], use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=self.separator, quote_char=quoted and '"', newlines_in_values=quoted),
            pyarrow.csv.ConvertOptions(
                column_types={str(key): pa.string() for key in keys},
                include_columns=[str(key) for key in keys],
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        return {key: contiguous(table[str(key)]) for key in keys}


def _spans(lines: Lines, offsets: np.ndarray) -> pa.Array:
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), lines.text.buffers()[2])


def open_csv(path: Path, head: str) -> CsvSheet:
    """Finds the separator, the width, and the header: the fullest line above the first that is mostly numbers."""
    lines = [line if len(line) < csv.field_size_limit() else "" for line in head.split("\n")[:_HEAD_LINES]]
    unlisted = _BAR_LIST.sub("", "\n".join(lines))
    separator = max(_SEPARATORS, key=lambda mark: unlisted.count(mark))
    rows = [next(csv.reader([line], delimiter=separator), []) for line in lines]
    header_line, header = 0, list[str]()
    for number, row in enumerate(rows, 1):
        filled = [cell for cell in row if cell.strip()]
        numbered = len(filled) > 4 and filled == [str(index) for index in range(len(filled))]  # As pandas writes.
        if not numbered and sum(bool(_NUMBER.fullmatch(cell)) for cell in filled) > 1:
            break
        if len(filled) > max(1, sum(bool(cell.strip()) for cell in header)):
            header_line, header = number, row
    widths = Counter(len(row) for row in rows[header_line:] if len(row) > 1)
    width = widths.most_common(1)[0][0] if widths else max(1, len(header))
    # A line with half the fields of the rows below it is a title, or a bad row.
    if len(header) * 2 <= width:
        header_line, header = 0, [""] * width
    ends_in_separator = not any(row[-1].strip() for row in rows[header_line:] if len(row) == width)
    if ends_in_separator and len(header) == width - 1:  # The header was added by hand, without that separator.
        header = [*header, ""]
    names: dict[Key, str] = {index: name.strip() for index, name in enumerate(header)}
    sequences = [list(names), list(names)[:-1]] if ends_in_separator else [list(names)]
    return CsvSheet(path, separator, names, header_line, sequences)
