from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from parcelwalk.errors import InputError
from parcelwalk.io.read.codes import normalize_codes, normalize_text, to_codes
from parcelwalk.io.read.numbers import NumberParser, parse_numbers


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["08", " 8 ", "", None, "NA", "None", "1.0"], ["08", "8", None, None, "NA", "None", "1.0"]),
        (["Fore\u0302t\u00a0", "\u200b"], ["Forêt", None]),
        ([8.0, 1.5, float("nan"), 1001807505.0, 1e15], ["8", "1.5", None, "1001807505", "1000000000000000"]),
        ([1168010800100370013, None], ["1168010800100370013", None]),
        ([Decimal("1168010800100370013.00"), Decimal("1.50")], ["1168010800100370013", "1.5"]),
        ([None, None], [None, None]),
    ],
)
def test_to_codes(values, expected):
    assert to_codes(pa.array(values)).to_pylist() == expected
    assert to_codes(pa.chunked_array([pa.array(values)] * 2)).to_pylist() == expected * 2


@given(st.lists(st.none() | st.text(" \t\0\x1f\x7fa0é\u00a0")))
def test_to_codes_matches_normalize_text(values):
    assert to_codes(pa.array(values, pa.string())).to_pylist() == [
        (value and normalize_text(value)) or None for value in values
    ]


@pytest.mark.parametrize("values", [pa.array([1.16801e18]), pa.array([2e7], pa.float32())])
def test_floats_beyond_exact_integer_range_are_rejected(values):
    with pytest.raises(InputError, match="lost their last digits"):
        to_codes(values)


def test_leading_zeros_are_ignored_only_for_numeric_columns():
    def normalize_to_list(codes, reference_codes, is_numeric):
        return normalize_codes(pa.array(codes), reference_codes, is_numeric=is_numeric).to_pylist()

    assert normalize_to_list(["08", "x"], ["8"], True) == ["8", "x"]
    assert normalize_to_list([8.0], ["08"], False) == ["08"]
    assert normalize_to_list(["8"], ["08"], False) == ["8"]
    assert normalize_to_list([8], ["08", "008"], False) == ["8"]


@pytest.mark.parametrize(
    ("values", "separator", "expected"),
    [
        (["1,200", "3", None, "-"], ",", [1200, 3, None, None]),
        (["1,200", "3,5"], ";", [1.2, 3.5]),
        (["1.200", "1.234,5"], ";", [1200, 1234.5]),
        (["1.200", "1.234.567"], "\t", [1200, 1234567]),
        (["1.125", "2"], ",", [1.125, 2]),
        (["1.125", "0.250", "7.375", "2"], ";", [1.125, 0.25, 7.375, 2]),
        (["1,200", "4500"], ";", [1.2, 4500]),
        (["1\u00a0200,5", "1'000", "$ 5", "1e3", "(4)", "１２"], ";", [1200.5, 1000, 5, 1000, -4, 12]),
        (["12,34,567"], ",", [1234567]),
    ],
)
def test_parse_numbers(values, separator, expected):
    assert parse_numbers(pa.array(values), separator=separator).to_pylist() == expected


@pytest.mark.parametrize(
    ("values", "separator", "message"),
    [
        (["1.200", "3"], ";", "thousands"),
        (["1,200", "3"], ";", "thousands"),
        (["1.101", "18.000", "364.662", "57"], "\t", "thousands"),
        (["1.5", "2,5"], ";", "mixes decimal points"),
        (["12 ha"], ",", "'12 ha', which is not a number"),
    ],
)
def test_ambiguous_or_invalid_numbers_are_rejected(values, separator, message):
    with pytest.raises(InputError, match=message):
        parse_numbers(pa.array(values), separator=separator)


def test_decimal_mark_persists_across_batches():
    parser = NumberParser("area", ";")
    parser.parse_values(pa.array(["2,5"]))
    assert parser.parse_values(pa.array(["1.200"])).to_pylist() == [1200]
    with pytest.raises(InputError, match="mixes"):
        parser.parse_values(pa.array(["1.5"]))


@given(st.lists(st.integers(0, 10**11), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_locale_formatted_numbers_round_trip(cents, marks):
    formatted = [f"{value / 100:,.2f}".translate(str.maketrans(",.", marks)) for value in cents]
    assert parse_numbers(pa.array(formatted)).to_pylist() == [value / 100 for value in cents]
