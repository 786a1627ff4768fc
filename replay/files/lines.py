"""Text files, packed or not, as blocks of numbered lines."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from records import strings
from replay.files.packing import open_bytes
from replay.files.rows import UnreadableError

MAX_ROW_BYTES = 256 << 10
_MAX_SKIPPED_BYTES = 64 << 20
_UNDECODABLE = "\N{REPLACEMENT CHARACTER}"
_MARK = "\N{BYTE ORDER MARK}"


@dataclass(frozen=True)
class Lines:
    """Lines with their line feeds (a file's last may have none), and their 1-based numbers."""

    text: pa.Array
    numbers: pa.Array

    def keep(self, mask: pa.Array) -> "Lines":
        return Lines(self.text.filter(mask), self.numbers.filter(mask)) if mask.false_count else self

    def sift(self, good: pa.Array, reason: str | pa.Array, broken: list[pa.Table]) -> "Lines":
        """Returns the good lines, and adds the others to `broken`."""
        if good.false_count:
            reasons = pa.repeat(reason, len(good)) if isinstance(reason, str) else reason
            table = pa.table({"position": self.numbers, "reason": reasons, "raw": self.text})
            broken.append(table.filter(pc.invert(good)))
        return self.keep(good)

    def without_blank(self, blanks: str) -> "Lines":
        """Leaves out the lines that are made of these ASCII characters alone."""
        if not np.isin(strings.initials(self.text), list(blanks.encode())).any():
            return self
        return self.keep(pc.not_equal(pc.ascii_ltrim(self.text, blanks), ""))

    def count(self, character: str) -> np.ndarray:
        """How often each line holds an ASCII character."""
        offsets, found = strings.offsets(self.text), strings.characters(self.text) == ord(character)
        return np.add.reduceat(found, offsets[:-1] - offsets[0], dtype=np.int32)

    def cut_off(self, whole: pa.Array, start: str) -> None:
        """Raises if the file stops, with no line feed, in a row that matches `start` but is not `whole`."""
        last = self.text[-1:]
        if len(last) and not whole[-1].as_py() and pc.match_substring_regex(last, rf"^{start}[^\n]*$")[0].as_py():
            raise UnreadableError(f"is truncated: it ends in the middle of line {self.numbers[-1]}")


@contextmanager
def open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    with open_bytes(path) as content:
        text = io.TextIOWrapper(content, encoding="utf-8-sig", errors="replace")
        yield text  # The name keeps it alive: a wrapper that is collected closes the file.


def read_blocks(path: Path, block_bytes: int) -> Iterator[str]:
    """Yields the file's text in whole lines. Of a line far over the limit, only a part is kept, still over it."""
    with open_text(path) as file:
        while block := file.read(block_bytes):
            rest = skipped = file.readline(MAX_ROW_BYTES + 1)
            if len(rest) > MAX_ROW_BYTES and not rest.endswith("\n"):
                skipped = file.readline(_MAX_SKIPPED_BYTES)
                rest += "\n"
            if len(skipped) == _MAX_SKIPPED_BYTES:
                raise UnreadableError(f"has a line of over {_MAX_SKIPPED_BYTES >> 20} MiB")
            if text := _unmarked(block + rest):
                yield text


def _unmarked(text: str) -> str:
    """Files that were joined keep their byte order marks. Arrow would drop one only where a block begins."""
    return re.sub(f"(?m)^{_MARK}+", "", text) if _MARK in text else text


def split_lines(block: str, first_number: int) -> Lines:
    data = block.encode()
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
    offsets = np.concatenate([[0], ends[ends < len(data)], [len(data)]]).astype(np.int32)
    text = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
    return Lines(text, pa.array(np.arange(first_number, first_number + len(text))))


def sift_text(lines: Lines, block: str, broken: list[pa.Table]) -> Lines:
    """Sets aside the lines of `block` that are too long, or are not text."""
    short = pa.array(strings.lengths(lines.text) <= MAX_ROW_BYTES)
    lines = lines.sift(short, f"the row is longer than {MAX_ROW_BYTES >> 10} KiB", broken)
    if _UNDECODABLE in block or "\0" in block:
        binary = pc.match_substring_regex(lines.text, rf"[\x00{_UNDECODABLE}]")
        lines = lines.sift(pc.invert(binary), "the row is not UTF-8 text", broken)
    return lines
