"""From a trace's files to its records in order: `open_trace`, then `read`."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from hashlib import blake2b
from pathlib import Path

import duckdb
import pyarrow as pa

from records.codes import Kind
from records.errors import ForeshockError
from records.schema import AFTER_TRACE_US, DAY_US, HOUR_US, MINUTE_US, SECOND_US, unix_us
from replay.discovery import find_readings
from replay.files.opening import naming
from replay.files.packing import on_disk
from replay.files.rows import UnreadableError
from replay.formats import FORMATS
from replay.formats.clock import Clock, Stated
from replay.formats.staging import Stage
from replay.ordering import Ordered, order
from replay.reading import Reading, Tally, as_rejects, parsed_schema
from replay.selection import Selection

__all__ = ["Ordered", "Selection", "Stated", "Trace", "TraceFile", "open_trace", "parse_time", "read"]

_FINGERPRINT_PIECES = 16
_PIECE_BYTES = 256 << 10
_LEAST_USABLE_SHARE = 0.1
_ENOUGH_ROWS_TO_JUDGE = 100_000
_UNITS_US = {"s": SECOND_US, "m": MINUTE_US, "h": HOUR_US, "d": DAY_US, "w": 7 * DAY_US}
_EVERYTHING = Selection()
NOTHING_STATED = Stated()


@dataclass(frozen=True)
class TraceFile:
    path: Path
    name: str
    """The path within the trace."""
    table: str
    size: int
    reading: Reading = field(repr=False, compare=False)
    resume_us: int | None = None
    """If set, the file's rejects and its records before this time were replayed before, and are left out."""

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content: all of it up to 4 MiB, and beyond that its size and 16 evenly spread pieces."""
        stored = on_disk(self.path)
        inner = b"" if stored == self.path else os.fsencode(self.path.relative_to(stored))
        digest = blake2b(str(self.size).encode() + inner, digest_size=16)
        with naming(self.path), stored.open("rb") as file:
            for piece in range(_FINGERPRINT_PIECES):
                file.seek(max(file.tell(), (self.size - _PIECE_BYTES) * piece // (_FINGERPRINT_PIECES - 1)))
                digest.update(file.read(_PIECE_BYTES))
        return digest.hexdigest()


@dataclass(frozen=True)
class Trace:
    format: str
    files: tuple[TraceFile, ...]
    notes: tuple[str, ...]
    """What the user should be told."""
    zero_us: int
    """The Unix time of the trace's time 0."""
    timezone: str


def open_trace(path: Path, format: str | None = None, stated: Stated = NOTHING_STATED) -> Trace:
    """Finds and recognises the files of a trace, from their first rows alone. Raises ForeshockError."""
    if format is not None and format not in FORMATS:
        raise ForeshockError(f"there is no format {format}: choose from {', '.join(FORMATS)}")
    readings, notes = find_readings(path, [FORMATS[format]] if format else list(FORMATS.values()))
    files = tuple(
        TraceFile(file, _name(file, path), reading.table.name, on_disk(file).stat().st_size, reading)
        for file, reading in readings.items()
    )
    _refuse_copies(files)
    source = files[0].reading.format
    clock = source.clock(stated)
    notes += dict.fromkeys(reading.table.note for reading in readings.values() if reading.table.note)
    if source.assumed_start and stated.start is None:
        notes.append(
            f"The files do not say when they begin: taking {source.assumed_start:%Y-%m-%d %H:%M} in {clock.timezone}. "
            "--trace-start and --timezone change that."
        )
    return Trace(source.name, files, (*source.notes, *notes), clock.zero_us, clock.timezone)


def _refuse_copies(files: tuple[TraceFile, ...]) -> None:
    """A file such as `part-1 (copy).csv` would double its records."""
    sizes = Counter(file.size for file in files)
    firsts: dict[str, TraceFile] = {}
    for file in files:
        if sizes[file.size] > 1 and (twin := firsts.setdefault(file.fingerprint, file)) is not file:
            raise ForeshockError(f"{twin.path} and {file.path} have the same content: move one of them away")


def _name(file: Path, trace: Path) -> str:
    return os.fsencode(file.name if file == trace else file.relative_to(trace).as_posix()).decode(errors="replace")


@contextmanager
def read(
    trace: Trace, selection: Selection = _EVERYTHING, scratch: Path | None = None, batch_rows: int = 65_536
) -> Iterator[Ordered]:
    """Reads, checks and sorts all files before it yields, so that a bad file stops a replay before it begins.

    Works in a temporary folder under `scratch`, which is deleted on leaving. Rejects are kept whatever the selection.
    """
    source = FORMATS[trace.format]
    if scratch:
        scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="foreshock-", dir=scratch) as folder:
        try:
            with closing(_records(trace, selection, Path(folder))) as tables:
                ordered = order(tables, Path(folder), batch_rows, source.in_order, source.repeats)
        except (OSError, duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise ForeshockError(f"could not sort the trace in {Path(folder).parent}: {error}") from error
        yield ordered


def _records(trace: Trace, selection: Selection, folder: Path) -> Generator[tuple[Kind, pa.Table]]:
    source = FORMATS[trace.format]
    if source.combine is None:
        for file in trace.files:
            yield from _tables(file, selection, None)
        return
    schemas = {table.name: parsed_schema(table) for table in source.tables if table.staged}
    with closing(Stage(folder / "stage", schemas)) as stage:
        for file in trace.files:
            yield from _tables(file, selection, stage)
        stage.open()
        selection = _resumed(selection, trace.files[0])  # Files that are combined are resumed together.
        for kind, query in source.combine(stage, Clock(trace.zero_us, trace.timezone)):
            yield from ((kind, selection.apply(records)) for records in stage.records(kind, query))


def _resumed(selection: Selection, file: TraceFile) -> Selection:
    return selection if file.resume_us is None else replace(selection, from_us=file.resume_us)


def _tables(file: TraceFile, selection: Selection, stage: Stage | None) -> Iterator[tuple[Kind, pa.Table]]:
    tally, selection = Tally(), _resumed(selection, file)
    with naming(file.path):
        for block in file.reading.blocks():
            tally.add(block)
            if not tally.used and tally.bad > _ENOUGH_ROWS_TO_JUDGE:
                break
            if block.bad and file.resume_us is None:
                yield Kind.REJECT, as_rejects(block.bad, file.name)
            if stage and block.staged:
                stage.add(file.table, block.staged)
            for kind, records in block.records.items():
                yield kind, selection.apply(records)
        rows = tally.used + tally.bad
        if tally.used < rows * _LEAST_USABLE_SHARE:
            raise UnreadableError(
                f"is not {file.table} of {file.reading.format.name}: "
                f"{tally.bad:,} of {rows:,} rows are unusable ({tally.first_fault})"
            )


def parse_time(text: str, trace: Trace) -> int:
    """Returns the Unix µs of trace seconds (50712), a duration from time 0 (90m, 1d12h) or an ISO date-time.

    A date-time that names no zone is in UTC, like every time that Foreshock prints.
    """
    spelled = text.strip().lower()
    amount = r"(\d+(?:\.\d+)?) ?([smhdw])"
    if re.fullmatch(r"[\d.]+", spelled):
        spelled += "s"
    if re.fullmatch(f"({amount} ?)+", spelled):
        offset_us = sum(float(number) * _UNITS_US[unit] for number, unit in re.findall(amount, spelled))
        if offset_us < AFTER_TRACE_US - trace.zero_us:
            return trace.zero_us + round(offset_us)
    try:
        moment = datetime.fromisoformat(spelled.upper())
    except ValueError:
        raise ForeshockError(
            f"{text!r} is not a time: give trace seconds (50712), a duration (90m) or a date-time (2011-05-02T08:00Z)"
        ) from None
    return unix_us(moment.replace(tzinfo=moment.tzinfo or UTC))
