"""Which rows and columns a fit uses, and what it says of the rest."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import leastloss as ll
from leastloss.evaluation import row_losses

BASE = {"x": [0.0, 2, 10, 12], "s": list("AABB")}


def notes(policy):
    return " ".join(policy.notes)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", np.arange(60)),
        ("n", np.arange(60) ** 2),
        ("n", -(np.arange(60) ** 2)),
        ("customer_id", [1, 1, None, *range(2, 59)]),
        ("n", [f"L-{i}" for i in range(60)]),
        ("고객번호", np.random.default_rng(0).permutation(10_000)[:60]),
    ],
)
def test_an_id_is_left_out(name, values):
    rows = {name: values, "x": np.random.default_rng(1).normal(size=60), "s": ["A"] * 30 + ["B"] * 30}
    policy = ll.Problem("s").fit(rows, evaluate=False)
    assert [column.name for column in policy.columns] == ["x"]
    assert f"'{name}' looks like an id" in notes(policy)
    assert len(ll.Problem("s", columns={name: "category"}).fit(rows, evaluate=False).columns) == 2


def test_distinct_amounts_are_no_id():
    amounts = np.random.default_rng(0).permutation(10_000)[:60]
    policy = ll.Problem("s").fit({"paid": amounts, "x": amounts % 7, "s": amounts > 5000}, evaluate=False)
    assert len(policy.columns) == 2


def test_amounts_among_several_words_are_not_taken_for_categories():
    incomes = [*map(str, range(1000, 6000, 100)), *["<1000", ">9000", "unknown", "refused"] * 3]
    with pytest.raises(ll.InputError, match="row 51, column 'income': '<1000'"):
        ll.Problem("s").fit({"income": incomes, "s": ["A", "B"] * 31})


def test_weights_that_are_shares_do_not_flatten_the_model():
    policy = ll.Problem("s", weight="n").fit(BASE | {"n": [0.25] * 4})
    assert policy.decide(BASE).equals(ll.Problem("s").fit(BASE).decide(BASE))


def test_decimal_commas_in_training_are_remembered():
    policy = ll.Problem("s").fit({"x": ["1.000,5", "1.200,5", "4.100,5", "4.700,5"], "s": list("AABB")})
    with pytest.raises(ll.InputError, match="--decimal"):
        policy.decide({"x": ["4.500"]})
    assert policy.decide({"x": ["4.500"]}, reading=ll.Reading(decimal=","))["action"][0] == "B"


def test_true_and_1_are_one_category():
    loss = {"x": "IF(flag, 0, 2)", "y": "IF(flag = 1, 2, 0)"}
    policy = ll.Problem("s", loss=loss).fit({"flag": [True, False] * 10, "s": ["A", "B"] * 10})
    decided = policy.decide({"flag": [1, 0]})
    assert (decided["action"].to_list(), decided["note"].null_count()) == (["x", "y"], 2)


def test_a_constant_column_gives_no_evidence():
    policy = ll.Problem("s").fit(BASE | {"c": [5] * 4})
    assert policy.decide({"x": [3], "c": [1e6]}).equals(ll.Problem("s").fit(BASE).decide({"x": [3]}))


def test_with_no_columns_every_row_gets_the_prior():
    policy = ll.Problem("s").fit({"s": list("AAAB") * 5})
    assert policy.decide({"any": [1]})["p_A"][0] == pytest.approx(0.75)


def test_a_weight_of_zero_and_a_blank_state_are_as_if_absent():
    rows = {"x": [*BASE["x"], 1e7, 5], "s": [*BASE["s"], "C", None], "n": [1, 1, 1, 1, 0, 1]}
    policy = ll.Problem("s", weight="n").fit(rows)
    assert policy.decide(BASE).equals(ll.Problem("s").fit(BASE).decide(BASE))
    assert "1 row without a state" in notes(policy)


def test_a_state_with_two_rows_works_with_a_note():
    rows = pd.DataFrame({"x": np.arange(42) / 7, "s": ["A"] * 20 + ["B"] * 20 + ["C"] * 2})
    policy = ll.Problem("s").fit(rows)
    assert "'C' has only 2 rows" in notes(policy)
    assert policy.evaluation.loss < 0.2


def test_a_misspelt_category_in_a_formula_is_pointed_out(make_loans, loan_keys):
    policy = ll.Problem(**loan_keys, baseline="IF(purpose = 'tripp', 'decline', 'approve')").fit(make_loans(100))
    assert "'tripp', which no row holds. Did you mean 'trip'?" in notes(policy)


@pytest.mark.parametrize(
    ("keys", "change", "message"),
    [
        ({"weight": "n"}, {"n": [1, -5, 1, 1]}, "row 2, column 'n': '-5' is not a weight"),
        ({"weight": "n"}, {"n": [1, 1, None, 1]}, "row 3, column 'n'"),
        ({"time": "t"}, {"t": ["2024-01-01", None, "2024-01-02", "2024-01-03"]}, "row 2, column 't'.*blank"),
        ({"time": "t"}, {"t": [1, 1, 1, 1]}, "no rows can be held out"),
        ({}, {"s": list("AAAA")}, "column 's' holds only one state"),
        ({}, {"s": [None] * 4}, "no row with a state"),
        ({}, {"x": [0, 2, np.inf, 1]}, "row 3, column 'x': 'inf' is not a finite number"),
        ({}, {"x": ["0", "2", "1o", "1"]}, "row 3, column 'x': '1o'"),
        ({}, {"x": np.arange(50.0), "s": np.arange(50) / 3}, "50 different values"),
    ],
)
def test_bad_rows_are_named(keys, change, message):
    with pytest.raises(ll.InputError, match=message):
        ll.Problem("s", **keys).fit(BASE | change)


def test_a_capacity_that_suffices_has_the_tests_simulated_once_per_fold(monkeypatch):
    monkeypatch.setattr(row_losses, "RecordedRows", simulate := Mock(wraps=row_losses.RecordedRows))
    x, y = np.random.default_rng(0).normal(np.arange(100) % 2, size=(2, 100))
    keys = {"tests": {"scan": {"reveals": ["y"], "cost": 0.01}}, "review": {"cost": 0.45, "capacity": 0.9}}
    policy = ll.Problem("s", model="gaussian", **keys).fit({"x": x, "y": y, "s": np.arange(100) % 2})
    assert (policy.review_price, simulate.call_count) == (0, 5)
