"""The chosen number and its expected loss, against brute force."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import leastloss as ll

most, least = np.maximum, np.minimum
LOSSES = {
    "3 * GREATEST(x - a, 0) + GREATEST(a - x, 0)": lambda x, a: 3 * most(x - a, 0) + most(a - x, 0),
    "CASE WHEN x > 2 * a THEN 9 * (x - 2 * a) ELSE 2 * a - x END": lambda x, a: most(9 * (x - 2 * a), 2 * a - x),
    "ABS(a + x - 100) + a / 2": lambda x, a: abs(a + x - 100) + a / 2,
    "POWER(x - a, 2)": lambda x, a: (x - a) ** 2,
    "IF(x > a, 4, 1) * POWER(x - a, 2)": lambda x, a: np.where(x > a, 4, 1) * (x - a) ** 2,
    "-(ABS(x - a) <= 1)": lambda x, a: -1.0 * (abs(x - a) <= 1),
    "-IF(a <= x, a - 5, 0)": lambda x, a: -(a - 5.0) * (a <= x),
    "a + IF(x > a, 5000, 0)": lambda x, a: a + 5000 * (x > a),
    "2 * a + 30 * (a > 0) + 25 * CEIL(a / 12) - 10 * LEAST(a, x)": (
        lambda x, a: 2 * a + 30 * (a > 0) + 25 * np.ceil(a / 12) - 10 * least(a, x)
    ),
    "IF(a >= 100, 1, 4) * a - 7 * LEAST(a, x)": lambda x, a: np.where(a >= 100, 1, 4) * a - 7 * least(a, x),
    "a - IF(x > 40, 9, 2) * LEAST(a, x)": lambda x, a: a - np.where(x > 40, 9, 2) * least(a, x),
    "POWER(LN(1 + a) - LN(1 + x), 2)": lambda x, a: (np.log1p(a) - np.log1p(x)) ** 2,
    "ABS(LN((x + 1) / (a + 1))) > 0.1": lambda x, a: 1.0 * (abs(np.log((x + 1) / (a + 1))) > 0.1),
    "a + 30 * CEIL(GREATEST(x - a, 0) / 10)": lambda x, a: a + 30 * np.ceil(most(x - a, 0) / 10),
    "(5 - a) * LEAST(x * EXP(-a / 20), 15)": lambda x, a: (5 - a) * least(x * np.exp(-a / 20), 15),
}
NORMAL = {"x": {"family": "normal", "mean": 50, "sd": 20}}
SCAN = {"scan": {"good": {"pass": 0.9, "fail": 0.1}, "bad": {"pass": 0.4, "fail": 0.6}}}


def stated(prior, **keys):
    return ll.Problem(prior=prior, **keys).policy()


@pytest.mark.parametrize("formula", LOSSES)
def test_the_loss_is_within_half_a_percent_of_the_oracles(lognormal, formula):
    decided = lognormal(choose={"a": {"loss": formula, "min": 0}}).decide({"median": [20.0, 70.0]})
    normal = stats.norm.pdf(z := np.linspace(-5, 5, 40_001))
    weights = normal / normal.sum()
    for median, action, promised in zip([20, 70], decided["action"], decided["expected_loss"], strict=True):
        x, tried = median * np.exp(0.4 * z), np.arange(0, 4.0 * median)
        best = tried[(LOSSES[formula](x[::20], tried[:, None]) @ weights[::20]).argmin()]
        oracle, own = (LOSSES[formula](x, a) @ weights for a in (best, action))
        assert own <= oracle + 0.005 * abs(oracle)
        assert promised == pytest.approx(own, rel=0.015)


@pytest.mark.parametrize("formula", LOSSES)
@pytest.mark.parametrize("step", [0.5, None])
def test_a_count_gets_the_least_action_that_is_best(formula, step):
    choice = {"loss": formula, "min": 0, "max": 150} | ({"step": step} if step else {})
    row = (
        stated({"x": {"family": "nbinom", "n": 9, "p": 0.2}}, choose={"a": choice})
        .decide({"id": [1]})
        .row(0, named=True)
    )
    x, tried = np.arange(400.0), np.arange(301) / 2
    chances = stats.nbinom.pmf(x, 9, 0.2)
    expected = LOSSES[formula](x, tried[:, None]) @ chances
    assert row["expected_loss"] == pytest.approx(LOSSES[formula](x, row["action"]) @ chances, rel=1e-9)
    assert row["expected_loss"] <= expected.min() + 1e-9
    assert not step or row["action"] == tried[(expected <= expected.min() + 1e-11).argmax()]


@pytest.mark.parametrize(
    ("formula", "action"),
    [
        ("2 * GREATEST(x - a, 0) + GREATEST(a - x, 0) + 0 * LEAST(a, 1000)", stats.norm.ppf(2 / 3, 50, 20)),
        ("EXP((a - x) / 10) - (a - x) / 10", 50 - 20**2 / 20),
        ("ABS(a - x) > 3", 50),
        ("a + IF(x > a, 100, 0) - 100 * LEAST(a, 0)", 50 + 20 * np.sqrt(2 * np.log(5 / np.sqrt(2 * np.pi)))),
    ],
)
def test_a_search_finds_six_places(formula, action):
    assert stated(NORMAL, choose={"a": {"loss": formula}}).ask().action == pytest.approx(action, abs=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_does_not_matter(unit):
    def action(unit):
        prior, formula = {"x": {"family": "gamma", "a": 4, "scale": unit}}, "IF(a <= x, a, 0) - 0.1 * ABS(a - x)"
        return stated(prior, choose={"a": {"gain": formula}}).ask().action / unit

    assert action(unit) == pytest.approx(action(1), rel=1e-6)


def test_no_row_depends_on_the_others(lognormal):
    policy = lognormal(choose={"a": {"gain": "IF(a <= x, a - cost, 0)", "min": "cost", "max": "cap"}})
    rows = {"median": [5.0, 80, 3000], "cost": [1.0, 70, 0], "cap": [100.0, 90, 1e6]}
    alone = [policy.ask({name: cells[i] for name, cells in rows.items()}).action for i in range(3)]
    assert policy.decide(rows)["action"].to_list() == pytest.approx(alone, rel=1e-12)


@pytest.mark.parametrize("formula", ["ABS(a - x)", "ABS(a - x) + 0 * ABS(a - 7)", "a <> x"])
def test_of_numbers_that_tie_the_least_is_chosen(formula):
    assert stated({"x": {"values": [10, 20]}}, choose={"a": {"loss": formula}}).ask().action == 10


def test_steps_are_exact_multiples():
    assert stated({"x": {"values": [0.29, 0.32]}}, choose={"a": {"step": 0.1, "min": 0.05}}).ask().action == 0.3


@pytest.mark.parametrize(
    ("formula", "why"),
    [
        ("a - x", "however far a falls: give [choose.a] a min"),
        ("GREATEST(x - a, 0)", "however far a rises: give [choose.a] a max"),
        ("-POWER(a - x, 2)", "however far a"),
        ("LN(a) + x", "no finite value"),
        ("ABS(a - LN(x))", "no finite value"),
    ],
)
def test_a_formula_with_no_minimum_gives_no_action(formula, why):
    policy = stated(NORMAL, choose={"a": {"loss": formula}})
    row = policy.decide({"id": [1]}).row(0, named=True)
    assert row["action"] is None
    assert why in row["note"]
    with pytest.raises(ll.InputError, match="no minimum"):
        policy.ask()


def test_bounds_rules_and_blanks(lognormal):
    choice = {"too_low": "short", "too_high": 1, "min": "low", "max": 60, "step": 5}
    policy = lognormal(choose={"a": choice}, rules={"shut": {"when": "shut = 1", "action": "low + 0.5"}})
    rows = {
        "median": [40.0] * 6,
        "short": [1, 99, 1, 1, None, 1],
        "low": [0, 0, 61, 61, 0, None],
        "shut": [0, 0, 0, 1, 0, 0],
    }
    decided = policy.decide(rows)
    assert decided["action"].to_list() == [40, 60, None, 61.5, None, None]
    assert decided["rule"].to_list() == [None, None, None, "shut", None, None]
    notes = ["min is above max", "the loss has no value: short is blank", "min has no value: low is blank"]
    assert decided["note"].drop_nulls().to_list() == notes


def test_a_blank_that_only_some_actions_need_is_not_passed_over(lognormal):
    formula = "ABS(a - x) + CASE WHEN kind = 'own' THEN 0 ELSE IF(a > 45, fee, 0) END"
    rows = {"median": [50.0, 50], "kind": ["own", "hired"], "fee": [None, None]}
    assert lognormal(choose={"a": {"loss": formula}}).decide(rows)["action"].is_null().to_list() == [False, True]


def test_a_risk_tolerance_gives_the_best_certain_equivalent():
    def certain(a):
        worth = lambda x: np.exp((a - 3 * min(a, x)) / 40) * stats.norm.pdf(x, 50, 20)  # noqa: E731
        return 40 * np.log(
            integrate.fixed_quad(np.vectorize(worth), -250, a, n=120)[0] + np.exp(-a / 20) * stats.norm.sf(a, 50, 20)
        )

    best = optimize.minimize_scalar(certain, bounds=(0, 60), options={"xatol": 1e-5})
    answer = stated(NORMAL, choose={"a": {"gain": "3 * LEAST(a, x) - a"}}, risk_tolerance=40).ask()
    assert (answer.action, answer.expected_loss) == pytest.approx((best.x, best.fun), abs=1e-3)


def test_named_actions_read_a_number():
    gain, rules = {"big": "8 * LEAST(x, 50) - 150", "none": 0}, {"wet": {"when": "rain > 0", "forbid": "big"}}
    policy, expected = stated(NORMAL, gain=gain, rules=rules), 8 * (50 - 20 * stats.norm.pdf(0)) - 150
    decided = policy.decide({"rain": [0, 1]})
    assert decided.columns == ["row", "action", "expected_gain", "margin", "mean", "q10", "q50", "q90", "rule", "note"]
    assert decided["action"].to_list() == ["big", "none"]
    assert decided["expected_gain"].to_list() == pytest.approx([expected, 0])
    answer = policy.ask({"rain": 1})
    assert (answer.action, answer.forbidden, answer.expected_loss["big"]) == (
        "none",
        ("big",),
        pytest.approx(-expected),
    )


@pytest.mark.parametrize("unit", [1, 1e6])
def test_a_number_is_chosen_over_classes(unit):
    gain = {"good": f"0.2 * limit - limit * limit / {1e5 * unit}", "bad": "-0.8 * limit"}
    policy = stated({"good": 0.9, "bad": 0.1}, likelihood=SCAN, choose={"limit": {"gain": gain, "min": 0}})
    good = 0.81 / 0.85
    decided, best = policy.decide({"scan": ["pass", "fail"]}, reasons=1), (good - 0.8) / good * 5e4 * unit
    assert decided.columns == ["row", "action", "expected_gain", "p_good", "p_bad", "note", "reason_1"]
    assert decided["action"].to_list() == pytest.approx([best, 0])
    assert decided["reason_1"][1] == f"scan = fail (+{np.log(6):.2f} for bad)"
    assert policy.ask({"scan": "pass"}).action == pytest.approx(best)


def test_a_learned_model_of_classes_chooses_a_number(make_loans, tmp_path):
    loans = make_loans(300).drop(columns="truth", errors="ignore")
    state = next(name for name in loans if loans[name].nunique() == 2)
    first, second = sorted(loans[state].unique())
    choose = {"price": {"loss": {first: "POWER(price - 1, 2)", second: "POWER(price - debt, 2)"}}}
    ll.Problem(state, choose=choose, model="naive").fit(loans, evaluate=False).save(tmp_path / "p.policy")
    decided = (policy := ll.Policy.load(tmp_path / "p.policy")).decide(loans)
    assert np.allclose(decided["action"], decided[f"p_{first}"] + decided[f"p_{second}"] * loans["debt"])
    assert "What moves the belief" in str(policy.ask({"debt": 2}))
    assert "price: loss = " in str(policy.show({"debt": 2}))


@pytest.mark.slow
def test_random_losses_with_many_valleys():
    rng = np.random.default_rng(1)
    names = {"ABS": abs, "LEAST": least, "POWER": np.power, "FLOOR": np.floor, "EXP": np.exp, "MOD": np.fmod}
    terms = ["ABS(a - {s} * x)", "10 * (a > {t})", "10 * (a >= x + {s})", "LEAST(a, x)", "POWER(a - {t}, 2) / 50"]
    terms += [
        "3 * FLOOR(a / {t} * 9)",
        "9 * EXP(-POWER((a - {t}) * {s}, 2))",
        "10 * (ABS(a - x) < {s})",
        "MOD(a, 7 * {s})",
    ]
    terms += ["10 * (a * x > 30 * {t})", "3 * FLOOR((a - x) / 7 / {s})"]
    for step in [None, 0.01, 1] * 150:
        parts = (f"({rng.uniform(-3, 6):.1f}) * ({each})" for each in rng.choice(terms, 4))
        formula = " + ".join(each.format(s=rng.uniform(0.5, 2), t=rng.uniform(5, 95)) for each in parts) + " + x / 99"
        x = np.sort(rng.choice(np.arange(1.0, 100), rng.choice([3, 10, 60]), replace=False))
        chances, choice = rng.dirichlet(np.ones(len(x))), {"loss": formula, "min": 0, "max": 100}
        prior = {"x": {"values": list(x), "chances": list(chances)}}
        action = stated(prior, choose={"a": choice | ({"step": step} if step else {})}).decide({"id": [1]})["action"][0]
        tried = np.append(np.arange(0, 100.001, step or 0.01).round(2), action)
        expected = eval(formula, names | {"a": tried[:, None], "x": x}) @ chances
        assert expected[-1] <= expected.min() + 1e-7 * np.ptp(expected), formula
