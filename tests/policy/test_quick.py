"""The short cuts for one case must give what the long way does."""

import json
import pickle
from itertools import product

import numpy as np
import pytest

import leastloss as ll
from leastloss.formulas.formula import parse
from leastloss.formulas.numpy_backend import NumpyEvaluator
from leastloss.formulas.scalar_backend import compiled
from leastloss.io.read import read_table
from leastloss.models.calibration import Calibration
from leastloss.report.formatting import as_json
from leastloss.tables import Row

KINDS = {"a": "number", "b": "number", "use": "category", "day": "date", "flag": "category"}
CELLS = [7, -3.5, 0, None], [2.5, 0, "4"], ["Car ", "1.0", None], ["2024-01-31", None], ["true", "FALSE", None]
SCAN = {"ill": {"positive": 0.9, "negative": 0.1}, "well": {"positive": 0.2, "negative": 0.8}}
STATED = {"prior": {"ill": 0.1, "well": 0.9}, "likelihood": {"scan": SCAN}}


@pytest.mark.parametrize(
    "text",
    [
        "-a + b * 2 - (a - 1) / b",
        "a * 1e308 * 10",
        "a > 0 AND b >= 2 AND flag",
        "a <= 0 OR b < 2 OR NOT flag",
        "use IS NULL OR (a IS NOT NULL AND a <> 7)",
        "a BETWEEN -4 AND b",
        "a NOT IN (7, NULL) OR use IN ('CAR', 1)",
        "COALESCE(a, b) + ABS(a) + NULLIF(b, 0)",
        "COALESCE(NULLIF(use, 'car'), 'none') = 'none'",
        "ROUND(-a / 2, 1) + a % 2 + POWER(a, b) + SQRT(a) + LN(b) + EXP(b) + FLOOR(a) + CEIL(a)",
        "LEAST(a, 1) + GREATEST(b, a, 3)",
        "CASE WHEN b > 3 THEN a WHEN a > 0 THEN 1e3 WHEN b = 0 THEN 2 END",
        "CASE use WHEN 'car' THEN 5 ELSE IF(a, 1, 2) END",
        "(day >= '2024-02-01') + (day - DATE '2024-01-01')",
    ],
)
def test_a_formula_on_one_case_is_that_on_a_table(text):
    cases, formula = [dict(zip(KINDS, each, strict=True)) for each in product(*CELLS)], parse(text, "here")
    function = compiled(formula, KINDS)
    expected = NumpyEvaluator(formula, read_table(cases), KINDS).numbers()
    np.testing.assert_allclose([function(Row(case)) for case in cases], expected, rtol=1e-15)


@pytest.mark.parametrize("value", ["many", 1e305, "inf"])
def test_a_default_does_not_hide_a_cell_that_cannot_be_read(value):
    policy = ll.Problem(**STATED, loss={"treat": "COALESCE(fee, 1)", "wait": {"ill": 9, "well": 0}}).policy()
    assert policy.ask({"fee": None}).expected_loss["treat"] == 1
    with pytest.raises(ll.InputError, match="fee is"):
        policy.ask({"fee": value})


@pytest.mark.parametrize("keys", [{}, {"risk_tolerance": 20}, {"review": {"cost": 0.5}}])
def test_cases_that_share_their_rules_do_not_share_their_amounts(keys):
    gain = {"treat": {"ill": "-fee", "well": "-fee - 1"}, "wait": {"ill": "-age / 4", "well": 0}}
    rules = {"frail": {"when": "age > 80", "forbid": ["treat"]}, "free": {"when": "fee = 0", "action": "treat"}}
    policy = ll.Problem(**STATED, gain=gain, rules=rules, **keys).policy()
    cases = [{"scan": "positive", "fee": fee, "age": age} for fee in (0, 1, "7.5") for age in (20, "60", 90)]
    for case, row in zip(cases, policy.decide(cases).to_dicts(), strict=True):
        for answer in (policy.ask(case), pickle.loads(pickle.dumps(policy)).ask(case)):
            assert (answer.action, answer.rule) == (row["action"], row["rule"])
            assert answer.margin == pytest.approx(row["margin"])
            assert -answer.expected_loss[answer.action] == pytest.approx(row["expected_gain"])


def test_an_answer_as_a_dict_is_strict_json():
    sure = {"ill": {"positive": 1, "negative": 0}, "well": SCAN["well"]}
    answer = ll.Problem(**STATED | {"likelihood": {"scan": sure}}).policy().ask({"scan": "negative"})
    assert answer.steps[0].log_likelihood["ill"] == -np.inf
    stock = ll.Problem(prior={"demand": {"family": "poisson", "mean": 20}}, choose={"n": {"too_low": 2, "too_high": 1}})
    for each in (answer, stock.policy().ask()):
        assert json.loads(json.dumps(each.to_dict(), allow_nan=False)) == json.loads(as_json(each))


@pytest.mark.parametrize("states", [2, 5, 12])
@pytest.mark.parametrize("asinh_slope", [0.0, 0.7])
def test_one_row_is_calibrated_as_it_is_in_a_batch(states, asinh_slope):
    rng = np.random.default_rng(states)
    calibration = Calibration(np.array([0.3]), np.array([asinh_slope]), rng.normal(size=states))
    evidence = rng.normal(size=(states, 50)) * np.logspace(-3, 3, 50)
    alone = np.hstack([calibration([evidence[:, [row]]]) for row in range(50)])
    assert np.array_equal(alone, calibration([evidence]))
