"""`Row` reads one case without a table, and must give what a table of that one row would."""

from datetime import UTC, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

import leastloss as ll
from leastloss.io.read import read_table
from leastloss.tables import Column, FewTexts, Notation, Row, Texts


def joined(*parts):
    return st.tuples(*(st.sampled_from(each.split("|")) for each in parts)).map("".join)


DIGITS = "0|7|007|12|1.5|1,5|1.200|1,200|1,234.5|1.234,5|1 234|.5|5.|1e3|1.200e-2|1,5e2|0.125|１２|inf"
NUMBERS = joined(
    "|||-|+|(|−|$|₩|-$|€ |USD | ", DIGITS, "||| kg|g|%| %|원|만원|억 2,000만|억 2천|k|m|M|)| ft 3 in|:30|개월|x1|€|²"
)
DAYS = "2024-03-04|2024. 3. 4.|04/03/2024|13/03/24|3/3/2024|Nov-11|2024년 3월 4일 (월)|9999-12-31|20240304|2024-02-30"
DATES = joined("|| |Mon, ", DAYS, "||T09:30:15.5| 12:05 AM| 오후 3시 5분| 23:59", "|||Z|+09:00| KST|-0330")
WORDS = st.sampled_from(["", " ", "NA", "n/a", "?", "true", "FALSE", "car", " Car\u200b", "2.50", "천만원", "대출"])
TYPED = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(10**6), 10**6),
    st.floats(),
    st.decimals(-1000, 1000, places=2),
    st.dates(),
    st.datetimes(timezones=st.sampled_from([None, UTC])),
    st.timedeltas(timedelta(days=-1000), timedelta(days=1000)),
    st.sampled_from([np.float32(2.5), np.int8(7), np.bool_(True), np.datetime64("2024-03-04"), Decimal("NaN")]),
)
NOTATIONS = [Notation(), Notation("kg"), Notation("%", True), Notation("₩", True), Notation("hour", takes_truths=False)]


def outcome(column, rows):
    try:
        values, unreadable = column.read(rows)
    except ll.InputError as error:
        return error.code
    return "unreadable" if len(unreadable) else f"{values[0] + 0.0:.13g}"


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(
    st.one_of(NUMBERS, NUMBERS, DATES, WORDS, TYPED, st.text("0123456789.,-% 만kg", max_size=6)),
    st.sampled_from([*NOTATIONS, Notation(percent_factor=100, takes_truths=False)]),
    st.builds(ll.Reading, decimal=st.sampled_from([None, None, ".", ","]), dates=st.sampled_from([None, "mdy"])),
    st.booleans(),
)
def test_a_row_reads_a_value_as_a_table_does(value, notation, reading, favours_point):
    table = read_table({"x": [value]}, reading=reading)
    table = (table if favours_point else table.with_ambiguous_decimals()).with_notations({"x": notation})
    row = Row({"x": value}, reading, {"x": notation}, favours_point)
    labels = ("car", "1", "2.5", "007", "NA", "2024-03-04", "대출")
    for column in (Column("x", "number"), Column("x", "date"), Column("x", "category", labels)):
        expected = outcome(column, table)
        # A table names a spreadsheet's day serial as the cause, where one value is only no date.
        assert outcome(column, row) == expected or (column.kind, outcome(column, row), expected) == (
            "date",
            "unreadable",
            "ambiguous",
        )


def test_other_values_of_the_case_settle_its_conventions():
    row = Row({"a": "1,200", "b": "3.5", "c": "01/02/2024", "d": "13/02/2024"})
    assert (row.numbers("a").values[0], row.dates("d").values[0] - row.dates("c").values[0]) == (1200, 12)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.text("aB саΣİ대출ｆﬁ²\u0301\u034f\u200b\u3164\ufe0f❤\t\n\x1c\x85\u3000", max_size=12), min_size=1, max_size=3
    )
)
def test_a_few_texts_have_the_tokens_of_a_column(texts):
    few, column = FewTexts.of(texts, True), Texts(pl.Series(texts), True)
    np.testing.assert_equal((*few.tokens, few.blank), (*column.tokens, column.blank))
