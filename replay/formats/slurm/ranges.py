"""Slurm's folded lists, of nodes (`c1-[08-10],gpu3`) and of an array's tasks (`[1-9:2]`), a column at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replay.formats.cells import only

_SPAN = r"\d{1,9}(?:-\d{1,9}(?::[1-9]\d{0,8})?)?"
_PLAIN = r"[^\s,\[\]]"
_NAME = rf"(?:{_PLAIN}|\[{_SPAN}(?:,{_SPAN})*\])+"
FOLDED = rf"^{_NAME}(?:,{_NAME})*$"

_FIRST_BRACKET = r"^(?P<before>[^\[]*)(?:\[(?P<spans>[^\]]*)\](?P<after>.*))?$"
_SPAN_PARTS = r"^(?P<first>\d*)-?(?P<last>\d*):?(?P<step>\d*)$"


def unfold(folded: pa.Array, most: int) -> pa.Array:
    """Spells out each list, with commas between its names. Gives null for a malformed one, or one of over `most`."""
    folded = only(folded, pc.match_substring_regex(folded, FOLDED))
    encoded = pc.dictionary_encode(folded)
    spaced = pc.replace_substring_regex(encoded.dictionary, f"({_NAME}),?", r"\1 ")  # Commas in brackets stay.
    lists = pc.split_pattern(pc.ascii_rtrim(spaced, " "), " ")
    names, rows = lists.flatten(), pc.list_parent_indices(lists).to_numpy()
    while pc.match_substring(names, "[").true_count:
        names, rows = _open_first_brackets(names, rows, most)
    offsets = np.searchsorted(rows, np.arange(len(lists) + 1))
    spelled = pc.binary_join(pa.ListArray.from_arrays(offsets.astype(np.int32), names), ",")
    counts = np.diff(offsets)
    return only(spelled, pa.array((counts > 0) & (counts <= most))).take(encoded.indices)


def _open_first_brackets(names: pa.Array, rows: np.ndarray, most: int) -> tuple[pa.Array, np.ndarray]:
    """Returns the new names and the row of each. A row that would get too many, or has a backward span, gets none."""
    before, bracket, after = pc.extract_regex(names, _FIRST_BRACKET).flatten()
    spans = pc.split_pattern(bracket, ",")  # A name with no bracket has one empty span.
    name_of = pc.list_parent_indices(spans).to_numpy()
    first, last, step = pc.extract_regex(spans.flatten(), _SPAN_PARTS).flatten()
    firsts = _numbers(first, 0)
    lasts, steps = _numbers(last, firsts), _numbers(step, 1)
    counts = np.where(lasts < firsts, most + 1, (lasts - firsts) // steps + 1)
    counts[np.bincount(rows[name_of], counts)[rows[name_of]] > most] = 0
    span_of = np.repeat(np.arange(len(counts)), counts)
    place = np.arange(len(span_of)) - np.repeat(counts.cumsum() - counts, counts)
    widths = pc.binary_length(first).to_numpy()[span_of]
    digits = pc.if_else(widths > 0, pa.array(firsts[span_of] + place * steps[span_of]).cast(pa.string()), "")
    zeros = pc.binary_repeat("0", np.maximum(widths - pc.binary_length(digits).to_numpy(), 0))
    source = name_of[span_of]
    return pc.binary_join_element_wise(before.take(source), zeros, digits, after.take(source), ""), rows[source]


def _numbers(digits: pa.Array, default: int | np.ndarray) -> np.ndarray:
    numbers = pc.if_else(pc.equal(digits, ""), "-1", digits).cast(pa.int64()).to_numpy()
    return np.where(numbers < 0, default, numbers)
