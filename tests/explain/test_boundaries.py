"""The equations, risks and ROC curves of `show`, and its regions for every family."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import zeta
from scipy.stats._distr_params import distcont, distdiscrete

import leastloss as ll
from leastloss.theory.quadratic_form import QuadraticForm

EVEN = {"a": 0.5, "b": 0.5}


def normals(means, covariances, prior=EVEN, **keys):
    columns = ["x", "y", "z"][: len(means[0])]
    entries = {
        s: {"mean": list(m), "cov": np.array(c).tolist()} for s, m, c in zip(prior, means, covariances, strict=True)
    }
    return ll.Problem(prior=prior, likelihood={"v": {"columns": columns, **entries}}, **keys).policy()


def zipf_error(heavy, light):
    first = np.ceil((zeta(heavy) / zeta(light)) ** (1 / (light - heavy)))
    return (1 - zeta(heavy, first) / zeta(heavy) + zeta(light, first) / zeta(light)) / 2


def families(a, b, **keys):
    return ll.Problem(prior=EVEN, likelihood={"x": {"a": a, "b": b}}, **keys).policy()


@pytest.mark.parametrize(("terms", "shift"), [(1, 0), (1, 3), (2, 0.5), (7, 2)])
def test_a_quadratic_form_has_the_tails_of_a_noncentral_chi_square(terms, shift):
    form = QuadraticForm(np.ones(terms), np.full(terms, 2.0 * shift), terms * shift**2)
    exact = stats.ncx2(terms, terms * shift**2) if shift else stats.chi2(terms)
    for value in (-1, *exact.ppf([1e-3, 0.3, 0.7]), exact.isf(1e-12)):
        assert form.tails(value) == pytest.approx((exact.cdf(value), exact.sf(value)), rel=1e-6, abs=1e-20)


@pytest.mark.parametrize("seed", range(5))
def test_equation_risk_and_area_match_simulated_decisions(seed):
    rng, count = np.random.default_rng(seed), 100_000
    means, roots = rng.normal(100, 1, (2, 3)), rng.normal(size=(2, 3, 3))
    covariances = roots @ roots.transpose(0, 2, 1) + np.eye(3) / 5
    covariances[1] = [covariances[1], covariances[0], covariances[0] * (1 + 1e-6)][max(seed - 2, 0)]
    policy = normals(means, covariances, {"a": 0.3, "b": 0.7}, loss={"a": {"a": 0, "b": 1}, "b": {"a": 2, "b": 0}})
    overview, points = (
        policy.show(),
        np.vstack([rng.multivariate_normal(*each, count) for each in zip(means, covariances, strict=True)]),
    )
    decided, (equation,) = policy.decide(cells := dict(zip("xyz", points.T, strict=True))), overview.equations
    total = sum(term.coefficient * np.prod([cells[name] for name in term.columns], axis=0) for term in equation.terms)
    is_above = cells[equation.solved_for] > total if equation.solved_for else total > 0
    assert (np.where(is_above, equation.action, equation.other) == decided["action"].to_numpy()).all()
    caught, false_alarms = (decided["action"] == "a").to_numpy().reshape(2, -1).mean(axis=1)
    assert overview.standard_error is None and equation.solved_for == ("z" if seed == 3 else None)
    assert overview.roc.rules["least_loss"] == pytest.approx((false_alarms, caught), abs=0.005)
    area = stats.mannwhitneyu(*decided["p_a"].to_numpy().reshape(2, -1)).statistic / count**2
    xs, ys = np.transpose(overview.roc.curve)
    assert (overview.roc.area, np.diff(xs) @ (ys[1:] + ys[:-1]) / 2) == pytest.approx((area, area), abs=0.004)


def test_equations_of_a_circle_three_states_a_reject_band_and_no_boundary():
    circle = normals([[0, 0]] * 2, [np.eye(2), 4 * np.eye(2)]).show()
    assert circle.equations[0].text == "−1.386 + 0.375 x² + 0.375 y² = 0" and circle.equations[0].action == "b"
    radius = np.log(4) / 0.375
    assert circle.bayes_risk == pytest.approx((np.exp(-radius / 2) + 1 - np.exp(-radius / 8)) / 2, abs=1e-9)
    three = normals([[0, 0], [2, 0], [0, 2]], [np.eye(2)] * 3, dict.fromkeys("abc", 1 / 3)).show()
    assert [(each.text, each.action) for each in three.equations] == [("x = 1", "b"), ("y = 1", "c"), ("y = x", "c")]
    band = normals([[0, 0], [1, 1]], [np.eye(2)] * 2, review={"cost": 0.2}).show()
    assert [each.text for each in band.equations] == ["y = −0.3863 − x", "y = 2.386 − x"]
    assert not normals([[0, 0]] * 2, [np.eye(2), 2 * np.eye(2)], {"a": 0.1, "b": 0.9}).show().equations


def test_roc_of_outcomes_and_of_one_number():
    grade = {"ill": {"x": 0.1, "y": 0.6, "z": 0.3}, "well": {"x": 0.7, "y": 0.1, "z": 0.2}}
    for prior in ({"ill": 0.2, "well": 0.8}, {"well": 0.8, "ill": 0.2}):
        roc = ll.Problem(prior=prior, likelihood={"grade": grade}).policy().show().roc
        assert np.array(roc.curve) == pytest.approx(np.array([[0, 0], [0.1, 0.6], [0.3, 0.9], [1, 1]]))
        assert (roc.state, roc.area, *roc.rules["least_loss"]) == pytest.approx(("ill", 0.845, 0.1, 0.6))
    waits = families({"family": "expon"}, {"family": "expon", "scale": 3}).show().roc
    assert waits.area == pytest.approx(0.75, abs=2e-6)


def test_a_simulated_roc_says_so():
    each = {"a": {"family": "expon"}, "b": {"family": "expon", "scale": 3}}
    overview = ll.Problem(prior=EVEN, likelihood={"x": each, "y": each}).policy().show()
    assert overview.roc.area == pytest.approx(stats.beta(2, 2).cdf(0.75), abs=0.002)
    assert overview.roc.is_simulated and "0.844 (simulated)" in str(overview)


@pytest.mark.slow
def test_roc_of_a_learned_number():
    states = np.arange(4000) % 4 == 0
    rows = {"x": np.random.default_rng(0).normal(2.0 * states), "y": np.where(states, "ill", "well")}
    overview = ll.Problem(state="y", model="gaussian").fit(rows, evaluate=False).show()
    assert overview.roc.area == pytest.approx(0.92135, abs=0.015)


@pytest.mark.parametrize(
    ("a", "b", "actions", "risk"),
    [
        ({"family": "cauchy"}, {"family": "cauchy"}, "a", 0.5),
        ({"family": "t", "df": 0.5}, {"family": "t", "df": 0.5, "loc": 2}, "ab", stats.t(0.5).sf(1)),
        ({"family": "zipf", "a": 1.1}, {"family": "zipf", "a": 1.3}, "ba", zipf_error(1.1, 1.3)),
        ({"family": "zipf", "a": 1.04}, {"family": "zipf", "a": 1.08}, "ba", zipf_error(1.04, 1.08)),
        ({"family": "laplace"}, {"family": "laplace", "loc": 2}, "ab", np.exp(-1) / 2),
        ({"family": "moyal"}, {"family": "moyal", "scale": 1.5}, "bab", None),
        ({"family": "uniform"}, {"family": "uniform", "loc": 0.5}, "ab", 0.25),
        ({"family": "expon"}, {"family": "gamma", "a": 1}, "a", 0.5),
        ({"family": "invweibull", "c": 10}, {"family": "invweibull", "c": 10, "scale": 1.5}, "ab", None),
        (
            {"family": "norminvgauss", "a": 1, "b": 0},
            {"family": "norminvgauss", "a": 1, "b": 0, "loc": 2},
            "ab",
            0.124035,
        ),
    ],
)
def test_ties_and_far_tails_make_no_regions(a, b, actions, risk):
    overview = families(a, b).show()
    assert "".join(region.action for region in overview.regions) == actions
    assert risk is None or overview.bayes_risk == pytest.approx(risk, abs=1e-6)


# A problem file can state neither: one repeats along the line, and the other takes a list.
SHAPES = {name: each for name, each in (*distcont, *distdiscrete) if name not in ("vonmises", "poisson_binom")}


@pytest.mark.slow
@pytest.mark.parametrize("family", [name for name in SHAPES if isinstance(name, str)])
def test_every_family(family, tmp_path):
    maker = getattr(stats, family)
    shapes = dict(zip((maker.shapes or "").replace(",", " ").split(), SHAPES[family], strict=True))
    change = {"scale": 1.5} if hasattr(maker, "pdf") else {"loc": 1}
    tests = {"t": {"reveals": "x", "cost": 0.01, "once": True}}
    policy = families({"family": family, **shapes}, {"family": family, **shapes, **change}, tests=tests)
    overview, quantiles = policy.show(), (np.arange(100) + 0.5) / 100
    values = [maker(**shapes).ppf(quantiles), maker(**shapes, **change).ppf(quantiles)]
    errors = [(policy.decide({"x": x})["action"] != state).mean() for x, state in zip(values, "ab", strict=True)]
    assert overview.bayes_risk == pytest.approx(np.mean(errors), abs=0.015)
    assert overview.plan.loss == pytest.approx(min(overview.bayes_risk + 0.01, 0.5), abs=0.001)
    assert len(overview.regions) <= 6 and 1 - overview.bayes_risk - 1e-3 <= overview.roc.area <= 1
    assert policy.ask({"x": float(values[0][30])}).next_test == "stop"
    ll.plot(policy, tmp_path / "family.png")
