"""The classic problems under examples/, against their textbook answers."""

import json
import runpy
from pathlib import Path

import pytest

import leastloss as ll

EXAMPLES = Path(__file__).parent.parent / "examples"
POSITIVE, NEGATIVE = "mammogram=positive", "mammogram=negative"

CASES = [
    ("ask spam_word 대출=present", {"steps.0.probability": 0.639, "posterior.spam": 0.985915}),
    ("ask lie_detector detector=lie", {"posterior.lying": 0.931034}),
    (f"ask screening {POSITIVE}", {"posterior.cancer": 0.047210}),
    (f"ask screening {POSITIVE} {POSITIVE}", {"posterior.cancer": 0.710372, "steps.1.copy_chance": 0}),
    (f"ask screening {POSITIVE} {NEGATIVE}", {"posterior.cancer": 0.000505}),
    (f"ask repeat_may_copy {POSITIVE} {POSITIVE}", {"posterior.cancer": 0.088149, "steps.1.copy_chance": 0.5}),
    (
        f"ask test_again {POSITIVE}",
        {"action": "biopsy", "expected_loss.biopsy": 19.055794, "tests.again.value": 18.202575, "tests.again.cost": 5},
    ),
    ("show test_again", {"rule.spans.1.action": "biopsy", "rule.spans.1.low": 0.019608}),
    ("show advertising_words_equal", {"regions.0.to": 4, "regions.1.from": 5, "bayes_risk": 0.234897}),
    (
        "show advertising_words",
        {
            "regions.1.from": 6,
            "regions.1.to": None,
            "bayes_risk": 0.204505,
            "rules.maximum_likelihood.regions.1.from": 5,
        },
    ),
    ("ask height 키=170", {"posterior.남성": 0.605441}),
    (
        "show height --cut 172",
        {
            "regions.0.from": None,
            "regions.1.from": -7.258995,
            "regions.1.to": 168.518254,
            "regions.1.action": "여성",
            "bayes_risk": 0.167605,
            "rules.cut.risk": 0.198043,
        },
    ),
    (
        "show costly_miss",
        {
            "regions.1.from": 0.600746,
            "regions.1.action": "positive",
            "bayes_risk": 0.408341,
            "rules.most_probable.regions.1.from": 2.098612,
            "rules.most_probable.risk": 1.094687,
        },
    ),
    ("show two_features", {"bayes_risk": 0.224846, "standard_error": None}),
    (
        "ask credit_grades late_payment=yes",
        {
            "posterior.low": 0.24,
            "posterior.medium": 0.48,
            "posterior.high": 0.28,
            "action": "decline",
            "expected_loss.approve": 3.76,
            "expected_loss.limit": 1.36,
            "expected_loss.decline": 1.2,
            "chance_likeliest_is_wrong": 0.52,
        },
    ),
    ("ask fallible_reviewer late_payment=yes", {"tests.review.value": 1.2 - 0.72}),
    ("show reject", {"rule.spans.1.action": "reject", "rule.spans.1.low": 0.2, "rule.spans.1.high": 0.8}),
    ("ask lottery", {"estimates.mean": 800, "expected_loss.buy": 200, "action": "pass"}),
    ("ask newsvendor", {"action": 58.614546, "expected_loss": 21.815986}),
    ("ask newsvendor_counts", {"action": 22}),
    (
        "ask urn draw=red draw=red",
        {f"posterior.{red}": red**2 / 55 for red in range(6)} | {"estimates.mean": 4.090909, "steps.1.maximum": 5},
    ),
    ("ask urn draw=red draw=red draw=white", {"steps.2.maximum": 3, "estimates.mode": 3}),
    (
        "ask rate sales=7",
        {
            "action": 0.363636,
            "estimates.median": 0.359434,
            "estimates.low": 0.181072,
            "estimates.high": 0.569675,
            "steps.0.maximum": 0.35,
            "steps.0.probability": 1 / 21,
        },
    ),
    (
        "ask mean_height height=178 height=181 height=175",
        {"estimates.mean": 177.384615, "expected_loss": 1 / 0.13, "estimates.high": 182.820577},
    ),
    ("ask search_at_sea", {"action": "search_second", "expected_loss.search_second": -0.27}),
    (
        "ask search_at_sea search_of_second=miss",
        {
            "posterior.first": 0.684932,
            "posterior.second": 0.041096,
            "posterior.third": 0.273973,
            "action": "search_first",
        },
    ),
    (
        "show minimax",
        {
            "regions.0.to": 0.640427,
            "worst_case.risk": 0.260948,
            "worst_case.by_state.healthy": 0.260948,
            "worst_case.lots_do_better": False,
            "prior.infected": 0.406256,
        },
    ),
    (
        "show curved_boundary",
        {"equations.0.text": "x₂ = 3.514 − 1.125 x₁ + 0.1875 x₁²", "bayes_risk": 0.002073, "standard_error": None},
    ),
    ("show heavy_tails", {"regions.0.to": 4, "regions.1.to": None, "bayes_risk": 0.25}),
    ("ask small_study scan=neg", {"posterior.ill": 0.004974}),
    ("show roc_curve --cut 1.644854", {"roc.area": 0.921350, "roc.rules.cut": [0.05, 0.638760]}),
]


@pytest.mark.parametrize(("command", "figures"), CASES, ids=[command for command, _ in CASES])
def test_problem_files(run, command, figures):
    name, example, *rest = command.split()
    assert run(name, EXAMPLES / f"{example}.toml", *rest).status == 0
    summary = json.loads(run(name, EXAMPLES / f"{example}.toml", *rest, "--json").out)
    for path, expected in figures.items():
        found = summary
        for part in path.split("."):
            found = found[int(part) if isinstance(found, list) else part]
        assert found == pytest.approx(expected, abs=1e-6), path


def test_age():
    assert list(runpy.run_path(EXAMPLES / "age.py")["guesses"].values()) == pytest.approx([11.3, 11, 11, 12])


def test_exam_marks():
    marks = runpy.run_path(EXAMPLES / "exam_marks.py")
    assert (marks["mean"], marks["median"]) == pytest.approx((74.8, 72))


def test_natural_frequencies():
    words = " ".join(str(ll.Policy.load(EXAMPLES / "screening.toml").ask({"mammogram": "positive"})).split())
    assert "Of 100,000 such cases, 2,097 have mammogram = positive: 99 are cancer" in words


def test_a_negative_scan_does_not_rule_illness_out():
    policy = ll.Policy.load(EXAMPLES / "small_study.toml")
    likelihood = policy.ask({"scan": "neg"}).steps[0].likelihood
    assert likelihood["well"] / likelihood["ill"] == pytest.approx(22.225806, abs=1e-6)
    assert "counts: pos 12, neg 0" in str(policy.show())


def test_a_likely_error_is_no_advice_against_the_action():
    answer = ll.Policy.load(EXAMPLES / "test_again.toml").ask({"mammogram": "positive"})
    words = " ".join(str(answer).split())
    assert answer.errs_in == ("healthy",)
    assert "if the truth is healthy, which has chance 95.3%. That is counted: biopsy is still best" in words
