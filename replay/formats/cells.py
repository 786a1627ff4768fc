"""Parsers of whole columns. Cells come as text from CSV and JSON, and as any type from Parquet."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from records import strings
from replay.duck import calculator
from replay.files.lines import MAX_ROW_BYTES

MAX_NAME_BYTES = 256
_BLANKS = pa.array(["", "NULL", "null", "None", "NA", "N/A", "n/a", "#N/A", "<NA>", "\\N"])
_LONGEST_BLANK = max(map(len, _BLANKS.to_pylist()))
_FLOAT = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
_GROUPED = r"^[1-9]\d{0,2}([,\p{Zs}]\d{3})+$"
_ROUND = r"^(\d(\.\d{1,4})?e\+?\d\d?|0E-\d+)$"
_SCIENTIFIC = r"^-?\d(?:\.(?P<decimals>\d+))?[eE]\+?(?P<exponent>\d\d?)$"
_MOST_ZEROS_LEFT_OUT = 4
"""A spreadsheet that shortens an id drops more digits than this."""
_EXACT_FLOAT = 2**53
_LIST_LIMIT = f"{MAX_ROW_BYTES >> 10} KiB"

Step = Callable[[pa.Array], pa.Array]


@dataclass(frozen=True)
class Parser:
    """`read` gives null for a cell that it cannot use: unless the cell is blank, its row is rejected with `complaint`.

    `tidy` then makes the record's field of what was read, and may turn the source's marks for "none" into null.
    """

    read: Step
    complaint: str
    tidy: Step = lambda values: values

    @cached_property
    def type(self) -> pa.DataType:
        """The type of the values that it makes."""
        return self.tidy(self.read(pa.nulls(0, pa.string()))).type


def only(values: pa.Array, keep: pa.Array) -> pa.Array:
    """Turns into null the values where `keep` is false."""
    return pc.if_else(keep, values, pa.scalar(None, values.type)) if keep.false_count else values


def as_text(cells: pa.Array) -> pa.Array:
    """Returns trimmed text, with null for every spelling of a blank. NUL, which PostgreSQL refuses, is replaced."""
    if pa.types.is_nested(cells.type):  # Arrow cannot write these as text.
        with calculator() as duck:
            written = duck.from_arrow(pa.table({"cell": cells})).select("to_json(cell)")
            cells = written.to_arrow_table()[0].combine_chunks()
    text = cells.cast(pa.string())
    if not strings.all_between(text, "!", "~"):
        text = pc.replace_substring(pc.utf8_trim_whitespace(text), "\0", "\N{REPLACEMENT CHARACTER}")
    if strings.lengths(text).min(initial=_LONGEST_BLANK + 1) > _LONGEST_BLANK:
        return text
    return only(text, pc.invert(pc.is_in(text, _BLANKS)))


def _is_number(cells: pa.Array) -> bool:
    return pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)


def as_floats(cells: pa.Array) -> pa.Array:
    if _is_number(cells):
        return cells.cast(pa.float64(), safe=False)
    try:
        return cells.cast(pa.float64())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        text = pc.replace_substring(as_text(cells), ",", ".")
        return only(text, pc.match_substring_regex(text, _FLOAT)).cast(pa.float64())


def _only_digits_and_signs(text: pa.Array) -> bool:
    return strings.all_between(text, "-", "9") and not (strings.characters(text) == ord(".")).any()


def as_integers(cells: pa.Array) -> pa.Array:
    """Also reads 7.0 and 7,0 (pandas), 6e+08 (R) and 1,500, but not 3.76E+11, where a spreadsheet has lost digits."""
    if pa.types.is_floating(cells.type):
        cells = cells.cast(pa.float64())
        exact = pc.and_(pc.equal(pc.floor(cells), cells), pc.less_equal(pc.abs(cells), float(_EXACT_FLOAT)))
        return only(cells, exact).cast(pa.int64())
    # Left to itself, Arrow would read 0x10 too.
    if cells.type != pa.string() or _only_digits_and_signs(cells):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return cells.cast(pa.int64())
    text = as_text(cells)
    if (grouped := pc.match_substring_regex(text, _GROUPED)).true_count:
        text = pc.if_else(grouped, pc.replace_substring_regex(text, r"\D", ""), text)
    digits = pc.struct_field(pc.extract_regex(text, r"^\+?(?P<digits>-?\d{1,19})(?:\.0*|,0)?$"), 0)
    wide = digits.cast(pa.decimal128(19))
    fits = pc.less_equal(pc.abs(wide), pa.scalar(2**63 - 1, pa.decimal128(19)))
    exact = only(text, pc.or_kleene(pc.match_substring_regex(text, _ROUND), _has_all_digits(text)).fill_null(False))
    return pc.coalesce(only(wide, fits).cast(pa.int64()), as_integers(exact.cast(pa.float64())))


def _has_all_digits(text: pa.Array) -> pa.Array:
    """Marks numbers like 1.5634546289E+10. A few final zeros may be missing, if other cells keep all digits."""
    decimals, exponents = pc.extract_regex(text, _SCIENTIFIC).flatten()
    written = pc.binary_length(decimals)
    trusted = pc.min_element_wise(pc.add(written, _MOST_ZEROS_LEFT_OUT), pc.max(written))
    return pc.less_equal(exponents.cast(pa.int32()), trusted)


def between(values: pa.Array, low: float, high: float) -> pa.Array:
    least, most = pa.scalar(low, values.type), pa.scalar(high, values.type)
    return only(values, pc.and_(pc.greater_equal(values, least), pc.less_equal(values, most)))


def whole(low: int, high: int) -> Parser:
    return Parser(lambda cells: between(as_integers(cells), low, high), f"is not a whole number from {low} to {high}")


def numeric_id(lowest: int = 0, none: int | None = None) -> Parser:
    """An integer that is kept as text. The source writes `none` where there is no id."""

    def read(cells: pa.Array) -> pa.Array:
        return cells if _are_plain_ids(cells) else between(as_integers(cells), lowest, 2**63 - 1).cast(pa.string())

    complaint = "is not an id: a whole number below 2^63, written in full"
    return Parser(read, complaint) if none is None else Parser(read, complaint, _unless(str(none)))


def _are_plain_ids(cells: pa.Array) -> bool:
    """True if parsing and printing would change no cell: each is 1 to 18 digits, with no zero in front."""
    if cells.type != pa.string() or not strings.all_between(cells, "0", "9"):
        return False
    lengths = strings.lengths(cells)
    padded = (strings.initials(cells) == ord("0")) & (lengths > 1)
    empty = pc.equal(pc.binary_length(cells), pa.scalar(0, pa.int32()))
    return lengths.max(initial=0) <= 18 and not padded.any() and not empty.true_count


def coded(meanings: Mapping[str, object], complaint: str = "") -> Parser:
    """An enum, by number or by name. `meanings` has the names in the order of their numbers, from 0."""
    names, values = pa.array(list(meanings)), pa.array(list(meanings.values()))

    def read(cells: pa.Array) -> pa.Array:
        # A column has few distinct codes, so each is parsed once.
        encoded = pc.dictionary_encode(as_text(cells) if pa.types.is_nested(cells.type) else cells)
        spelled = pc.replace_substring(pc.utf8_upper(as_text(encoded.dictionary)), " ", "_")
        numbers = between(as_integers(encoded.dictionary), 0, len(names) - 1)
        return pc.coalesce(numbers.cast(pa.int32()), pc.index_in(spelled, names)).take(encoded.indices)

    return Parser(read, complaint or f"is not one of 0-{len(names) - 1}", values.take)


def numbered(*names: str) -> Parser:
    """An enum whose numbers are kept."""
    return coded({name: number for number, name in enumerate(names)})


def _name(cells: pa.Array) -> pa.Array:
    text = as_text(cells)
    return only(text, pc.less_equal(pc.binary_length(text), MAX_NAME_BYTES))


def _listing(cells: pa.Array) -> pa.Array:
    """Parquet has no lines to limit, and a record must fit in one of Kafka's messages."""
    text = as_text(cells)
    return only(text, pc.less_equal(pc.binary_length(text), MAX_ROW_BYTES))


def _ratio(cells: pa.Array) -> pa.Array:
    values = as_floats(cells)
    return only(values, pc.invert(pc.and_(pc.is_finite(values), pc.less(values, 0))))


def _unbracketed(cells: pa.Array) -> pa.Array:
    """Returns a list's items with commas between, whether JSON, Python or NumPy wrote it."""
    text = pc.ascii_trim(_listing(cells), "[]\"' \n")
    if pc.match_substring_regex(text, "[\\s\"']").true_count:
        text = pc.replace_substring_regex(text, "[\\s\"',]+", ",")
    return text


def _id_list(cells: pa.Array) -> pa.Array:
    text = _unbracketed(cells)
    return only(text, pc.match_substring_regex(text, r"^(\d{1,19}(,\d{1,19})*)?$"))


def _amounts(cells: pa.Array) -> pa.Array:
    if not pa.types.is_list(cells.type):
        text = _unbracketed(cells)
        empty = pa.scalar([], pa.list_(pa.string()))
        cells = pc.if_else(pc.equal(text, ""), empty, pc.split_pattern(text, ","))
    values = AMOUNT.read(cells.values).cast(pa.float32())
    lists = pa.ListArray.from_arrays(cells.offsets, values)
    spoiled = pc.list_parent_indices(lists).filter(lists.flatten().is_null())
    good = pc.invert(pc.is_in(pa.arange(0, len(cells)), spoiled))
    short = pc.less_equal(pc.list_value_length(lists), MAX_ROW_BYTES // values.type.byte_width)
    return only(lists, pc.and_(pc.and_(good, short), cells.is_valid()))


def _unless(blank: str) -> Step:
    scalar = pa.scalar(blank)
    return lambda text: only(text, pc.not_equal(text, scalar))


NAME = Parser(_name, f"is longer than {MAX_NAME_BYTES} bytes")
LISTING = Parser(_listing, f"is longer than {_LIST_LIMIT}", _unless("[]"))
FLAG = coded({"FALSE": False, "TRUE": True}, "is not 0, 1, true or false")
AMOUNT = Parser(lambda cells: between(as_floats(cells), 0, 1e30), "is not a finite number of 0 or more")
RATIO = Parser(_ratio, "is not a number of 0 or more", lambda values: between(values, 0, 1e30))
ID_LIST = Parser(_id_list, f"is not a list of ids, of at most {_LIST_LIMIT}", _unless(""))
AMOUNTS = Parser(
    _amounts,
    f"is not a list of finite numbers of 0 or more, of at most {_LIST_LIMIT}",
    lambda lists: only(lists, pc.greater(pc.list_value_length(lists), 0)),
)
