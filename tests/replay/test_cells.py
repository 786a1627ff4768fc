"""Single columns, in the spellings that files have for them."""

import random

import pyarrow as pa
import pytest

from replay.formats import cells


def parsed(parser, texts):
    """A cell ahead of the others makes the array a slice, as a block's columns often are."""
    return parser.tidy(parser.read(pa.array(["x", *texts])[1:])).to_pylist()


@pytest.mark.parametrize("seed", range(20))
def test_an_id_is_read_alike_whatever_its_neighbours(seed):
    spellings = {"7": "7", "0": None, "007": "7", "00": None, "": None, None: None, "-1": "-1", "-2": None}
    spellings |= {"9" * 18: "9" * 18, "9" * 19: None, "0x10": None, "7.0": "7", " 7": "7", "1/2": None, "1-2": None}
    some = random.Random(seed).sample(list(spellings), 2)
    assert parsed(cells.numeric_id(lowest=-1, none=0), some) == [spellings[text] for text in some]


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1.563454628900000000e+10", "0.000000000000000000e+00", "-1.000000000000000000e+00"], [15634546289, 0, -1]),
        (["1.5634546289E+10", "1.563454629E+10", "0E+00"], [15634546289, 15634546290, 0]),
        (["0E-9", "3.000000000"], [0, 3]),
        (["3.76E+11", "3.76331E+11", "4E+11"], [None] * 3),
        (["3.7497454894e+11", "1.5E+00", "9.007199254740995E+15"], [374974548940, None, None]),
        (["3.7497454894e+11"], [None]),
        (["3.74974548937E+11", "3.76E+11", "3.76331E+11", "7.55E+09"], [374974548937, None, None, None]),
    ],
)
def test_an_integer_may_have_an_exponent_if_no_digit_is_lost(texts, numbers):
    assert cells.as_integers(pa.array(texts)).to_pylist() == numbers


def test_names_are_trimmed_and_blanks_are_null():
    assert parsed(cells.NAME, ["annabel", "NULL"]) == ["annabel", None]
    assert parsed(cells.NAME, ["annabel\N{NO-BREAK SPACE}", "     "]) == ["annabel", None]
