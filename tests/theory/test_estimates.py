import numpy as np
import pytest
from scipy import stats

import leastloss as ll

LOSSES = {"squared": np.square, "absolute": np.abs}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("too_low", [1, 4, 0.3])
def test_no_guess_loses_less(loss, too_low):
    sample, guesses = np.random.default_rng(0).gamma(2, size=41), np.linspace(0, 8, 2001)

    def risk(guess):
        return (LOSSES[loss](sample - guess) * np.where(guess < sample, too_low, 1)).mean()

    assert risk(ll.estimate(sample, loss, too_low=too_low)) <= min(map(risk, guesses)) + 1e-12


def test_a_continuous_distribution():
    gamma = stats.gamma(3, scale=2)
    assert ll.estimate(gamma) == pytest.approx(6)
    assert ll.estimate(gamma, "all-or-nothing") == pytest.approx(4, abs=1e-6)
    assert ll.estimate(gamma, "absolute", too_low=4) == pytest.approx(gamma.ppf(0.8))
    assert ll.credible_interval(gamma, 0.9) == pytest.approx(gamma.interval(0.9))
    assert ll.expectation(stats.norm(1e6, 0.01), lambda x: (x - 1e6) ** 2) == pytest.approx(1e-4, rel=1e-4)
    assert ll.estimate(stats.uniform(), too_low=4) == pytest.approx(2 / 3, abs=1e-6)
    assert ll.estimate(stats.expon(), "all-or-nothing") == 0


def test_counts_and_samples():
    assert ll.estimate(stats.poisson(3.5), "all-or-nothing") == 3
    assert ll.estimate([1, 2, 4, 9], "absolute") == 3
    assert ll.credible_interval({1: 0.01, 2: 0.5, 3: 0.47, 4: 0.02}) == (2, 3)


def test_a_long_sample_gives_the_conjugate_posterior():
    flips, values = np.arange(5000) % 10 < 3, np.linspace(0, 1, 1001).round(3).tolist()
    likelihood = ll.Likelihood(flips.astype(int), stats.bernoulli, values)
    posterior, exact = ll.Belief.uniform(values).update(likelihood), stats.beta(1501, 3501)
    assert (likelihood.maximum, likelihood[0.3]) == (0.3, 0)
    assert likelihood.logs[0.3] == pytest.approx(1500 * np.log(0.3) + 3500 * np.log(0.7))
    assert ll.expectation(posterior) == pytest.approx(exact.mean())
    assert ll.credible_interval(posterior) == pytest.approx(exact.interval(0.95), abs=1e-3)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ll.estimate({"a": 1}), "not a belief about a number"),
        (lambda: ll.estimate([]), "not a belief about a number"),
        (lambda: ll.estimate([1], "sqared"), "Did you mean 'squared'"),
        (lambda: ll.estimate([1], too_low=0), "above 0"),
        (lambda: ll.estimate(stats.cauchy()), "not finite"),
        (lambda: ll.expectation(stats.pareto(1.5), lambda x: x * x), "not finite"),
        (lambda: ll.estimate(stats.norm(0, -1), "absolute"), "no valid parameters"),
        (lambda: ll.estimate([1.5, 2.5, 9], "all-or-nothing"), "no mode"),
        (lambda: ll.Likelihood([1], lambda sd: stats.norm(0, sd), [1, -1]), "at '-1'"),
        (lambda: ll.Likelihood(["rde"], lambda p: {"red": p, "white": 1 - p}, [0.5]), "Did you mean 'red'"),
    ],
)
def test_faults_are_named(attempt, message):
    with pytest.raises(ll.InputError, match=message):
        attempt()


def test_tails_and_wide_counts_are_not_cut_short():
    assert ll.expectation(stats.norm(), lambda x: 1e6 * (x > 3)) == pytest.approx(1e6 * stats.norm.sf(3), rel=1e-5)
    assert ll.expectation(stats.geom(0.001), lambda x: x) == pytest.approx(1000)
    assert ll.expectation(stats.poisson(1e5), lambda x: x) == pytest.approx(1e5)
    guess = ll.estimate(stats.norm(), too_low=1e4)
    above = stats.norm.pdf(guess) - guess * stats.norm.sf(guess)
    assert 1e4 * above == pytest.approx(above + guess, rel=1e-6)
