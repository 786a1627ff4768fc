"""What Alibaba's traces of 2017 and 2018 share: their cells, their clock, and how samples become windows.

Both are read into one unit of CPU, the core, and one of memory, the share of the largest machine.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from records.codes import Kind
from records.schema import DAY_US, SECOND_US
from replay.formats import cells
from replay.formats.cells import Parser
from replay.formats.layout import Table
from replay.formats.staging import Stage

TIMEZONE = "Asia/Shanghai"
WINDOW_US = 300 * SECOND_US
Queries = Iterator[tuple[Kind, str]]

_LONGEST_DAYS = 366
_AMBIGUOUS = r"^\s*-?[1-9]\d{0,2}\.\d{3}\s*$"
"""219.240 may be a spreadsheet's way to write 219240."""
_AVERAGES = ("cpi", "mai", "memory_bandwidth", "network_in", "network_out", "disk_io_avg", "disk_share")
_LOADS = ("load_1", "load_5", "load_15")


def _microseconds(column: pa.Array) -> pa.Array:
    if column.type == pa.string() and pc.match_substring(column, ".").true_count:
        column = cells.only(column, pc.invert(pc.match_substring_regex(column, _AMBIGUOUS)))
    seconds = cells.as_integers(column).cast(pa.float64(), safe=False)
    if seconds.null_count > column.null_count:
        seconds = pc.coalesce(seconds, cells.as_floats(column))
    times_us = cells.between(pc.multiply(seconds, SECOND_US), -_LONGEST_DAYS * DAY_US, _LONGEST_DAYS * DAY_US)
    return pc.round(times_us).cast(pa.int64())


def measure(unit: float, most: float = 1e15, invalid: tuple[float, ...] = (-1,)) -> Parser:
    """A number of which `unit` makes one of the record's. The source's `invalid` marks become null."""

    def marked(values: pa.Array) -> pa.Array:
        return pc.or_(pc.is_in(values, pa.array(invalid, pa.float64())), pc.is_nan(values))

    def read(column: pa.Array) -> pa.Array:
        values = cells.as_floats(column)
        return cells.only(values, pc.or_(marked(values), cells.between(values, 0, most).is_valid()))

    complaint = f"is not a number from 0 to {most:g}" if most <= unit else "is not a finite number of 0 or more"
    return Parser(read, complaint, lambda values: pc.divide(cells.only(values, pc.invert(marked(values))), unit))


def worded(meanings: Mapping[str, int]) -> Parser:
    """An enum that has names, in any letter case, and no numbers."""
    names, codes = pa.array([name.lower() for name in meanings]), pa.array(meanings.values(), pa.int8())

    def read(column: pa.Array) -> pa.Array:
        encoded = pc.dictionary_encode(cells.as_text(column))
        return codes.take(pc.index_in(pc.utf8_lower(encoded.dictionary), names)).take(encoded.indices)

    return Parser(read, f"is not one of {', '.join(meanings)}")


def _word(column: pa.Array) -> pa.Array:
    text = cells.NAME.read(column)
    return cells.only(text, pc.match_substring_regex(text, r"^\pL"))


TIME = Parser(
    _microseconds,
    f"is not a count of seconds, with no point between thousands, within {_LONGEST_DAYS} days of the trace's start",
)
WORD = Parser(_word, "is not a word")
COUNT = cells.whole(0, 2**31 - 1)
PLAIN = measure(1)
HUNDREDTHS = measure(100)
PERCENT = measure(100, most=100, invalid=(-1, 101))
PERCENT_OF_REQUEST = measure(100, invalid=(-1, 101))
PER_THOUSAND = measure(1000)
CPI = measure(1, invalid=(-1, 0))


@dataclass(frozen=True)
class Timeline:
    """Writes the SQL that puts the trace's times on the Unix clock."""

    zero_us: int
    sample_us: int
    """How long after its time a sample is known."""

    def event(self, time: str) -> str:
        """Time 0, and any below it, stands for an unknown time before the trace."""
        return f"{self.zero_us} + greatest({time}, 0) AS time_us, {time} <= 0 AS before_trace"

    def windows(self, table: Table, keys: str) -> str:
        """Gathers a table's samples into one row for each window and value of `keys`."""
        fields = {column.field for column in table.columns}
        means = [f"avg({name}) AS {name}" for name in ("cpu", "memory", *_AVERAGES, *_LOADS) if name in fields]
        sources = {"cpu": "cpu_peak", "memory": "memory_peak", "disk_io_avg": "disk_io_peak"}
        sources |= {peak if peak in fields else name: peak for name, peak in (("cpi", "cpi_peak"), ("mai", "mai_peak"))}
        peaks = [f"max({source}) AS {peak}" for source, peak in sources.items() if source in fields]
        end = f"(at_us + {self.zero_us + self.sample_us + WINDOW_US - 1}) // {WINDOW_US} * {WINDOW_US}"
        return f"""
            SELECT {keys}, {end} AS time_us, {end} - {WINDOW_US} AS start_us, count(*) AS samples,
                {", ".join([*means, *peaks])}
            FROM {table.name} GROUP BY ALL"""


def machine_usage(stage: Stage, timeline: Timeline, table: Table) -> Queries:
    query = f"""
        SELECT *, cpu AS cpu_share, cpu_peak AS cpu_share_peak, memory AS memory_share, memory_peak AS memory_share_peak
        FROM ({timeline.windows(table, "machine")})"""
    for _ in stage.in_shares("machine", table.name):
        yield Kind.MACHINE_USAGE, query
