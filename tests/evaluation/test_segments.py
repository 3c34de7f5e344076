"""Cutting a column into segments."""

import numpy as np
import pandas as pd
import pytest

from leastloss.evaluation.segments import MOST_SEGMENTS, Segmenter
from leastloss.io.read import read_table
from leastloss.tables import Reading
from leastloss.utils import InputError


def labels_of(values, **options):
    table = read_table(pd.DataFrame({"x": values, "other": 1}), [], Reading(), None)
    codes, segments = Segmenter.of(table, "X", **options)(table)
    return [segments[code].label for code in codes], [each.label for each in segments]


@pytest.mark.parametrize(
    ("period", "layout"), [("day", "%Y-%m-%d"), ("week", "%G-W%V"), (None, "%Y-%m"), ("quarter", ""), ("year", "%Y")]
)
def test_periods_are_those_of_pandas(period, layout):
    days = pd.Series(pd.date_range("1969-11-20 18:00", periods=200, freq="53h"))
    expected = days.dt.strftime(layout) if layout else days.dt.to_period("Q").dt.strftime("%Y-Q%q")
    assert labels_of([*days, None], period=period) == ([*expected, "(blank)"], [*expected.unique(), "(blank)"])


def test_numbers_go_by_round_bands_or_by_their_few_values():
    labels, order = labels_of(np.arange(1, 1001) + 0.37)
    assert order == ["< 200", "200 to < 400", "400 to < 600", "600 to < 800", ">= 800"]
    assert labels[198:200] == order[:2]
    assert labels_of([10, 2, None, 2.5])[1] == ["2", "2.5", "10", "(blank)"]
    assert labels_of([0] * 900 + list(range(1, 101)))[1] == ["< 1", ">= 1"]


def test_a_column_goes_by_what_it_means():
    assert labels_of([20240131, 20240201, 20240215])[1] == ["2024-01", "2024-02"]
    assert labels_of([20240131, 20249999])[1] == ["20240131", "20249999"]
    assert labels_of(["0", "1"] * 50 + ["2 or more"])[1] == ["0", "1", "2 or more"]


def test_categories_join_their_spellings():
    assert labels_of(["서울", "b", "", "B "]) == (["서울", "b", "(blank)", "b"], ["b", "서울", "(blank)"])


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        ([f"v{i}" for i in range(MOST_SEGMENTS + 1)], {}, "fewer values"),
        (pd.date_range("2020-01-01", periods=500), {"period": "day"}, "longer period"),
        (pd.date_range("2020-01-01", periods=5), {"period": "weak"}, "Did you mean 'week'"),
        ([1, 2], {"period": "day"}, "does not hold dates"),
    ],
)
def test_refusals(values, options, words):
    with pytest.raises(InputError, match=words):
        labels_of(values, **options)
