"""The examples of minimax, counts, boundaries and ROC curves, against their textbook answers."""

import json
from pathlib import Path

import pytest

import leastloss as ll

EXAMPLES = Path(__file__).parent.parent / "examples"

CASES = [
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
