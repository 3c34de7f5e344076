"""`by`: each segment's figures, against the same worked out with pandas from the decisions."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import leastloss as ll
from leastloss.utils import InputError


def in_regions(rows):
    regions = np.where(rows.x0 > 0.3, "서울", np.where(rows.x1 > -1, "<b>x</b>", None))
    regions[np.argsort(rows.iloc[:, :4].sum(axis=1))[:4]] = "tiny"
    return rows.assign(region=regions, w=np.random.default_rng(5).uniform(0.5, 2, len(rows)))


@pytest.fixture(scope="module")
def policy(lending):
    return lending.fit(in_regions(lending.rows(300)), False, model="naive", ignore=["region", "w"])


@pytest.mark.parametrize(
    "keys", [{"ignore": ["region", "w"]}, {"ignore": ["region"], "weight": "w", "prior": {"bad": 0.2, "good": 0.8}}]
)
def test_each_segment_has_the_figures_of_its_own_rows(lending, keys):
    policy, rows = (
        lending.fit(in_regions(lending.rows(300)), False, model="naive", **keys),
        in_regions(lending.rows(700, 1)),
    )
    found, rows = policy.evaluate(rows, by="Region").segments, rows.join(policy.decide(rows)[["action", "p_bad"]])
    rows["w"] = rows.w * rows.y.map(keys["prior"]) / rows.groupby("y").w.transform("sum") if "prior" in keys else 1
    assert list(found) == ["<b>x</b>", "tiny", "서울", "(blank)"]
    for label, part in rows.fillna("(blank)").groupby("region"):
        each, bad, approved = found[label], part.y == "bad", part.action == "approve"
        figures = [
            each.loss,
            each.action_shares["approve"],
            each.calibration["bad"].promised,
            each.calibration["bad"].observed,
        ]
        values = [np.where(approved, 5 * bad, ~bad), approved, part.p_bad, bad]
        assert figures == pytest.approx([np.average(column, weights=part.w) for column in values])
        assert each.interval[0] <= each.loss < each.interval[1]
        if not each.is_small:
            assert each.error_rates["bad"] == pytest.approx(np.average(approved[bad], weights=part.w[bad]))
            assert each.measures["auc"] == pytest.approx(roc_auc_score(bad, part.p_bad, sample_weight=part.w))
    # The tiny segment is always approved, and yet is not the one that the others are held to.
    ratio = found["서울"].action_ratios["approve"]
    assert (found["tiny"].action_shares["approve"], found["tiny"].measures["auc"], ratio.reference) == (
        1,
        None,
        "(blank)",
    )
    assert ratio.ratio == pytest.approx(
        found["서울"].action_shares["approve"] / found["(blank)"].action_shares["approve"]
    )


@pytest.mark.slow
def test_the_intervals_are_the_textbook_ones(lending, policy):
    rows = in_regions(lending.rows(3000, 1))
    found, approved = policy.evaluate(rows, by="region").segments["서울"], policy.decide(rows).action == "approve"
    ours, theirs = approved[rows.region == "서울"], approved[rows.region.isna()]
    exact = stats.binomtest((rows.y[ours.index] == "bad").sum(), len(ours)).proportion_ci()
    assert found.calibration["bad"].interval == pytest.approx(tuple(exact))
    katz = stats.contingency.relative_risk(ours.sum(), len(ours), theirs.sum(), len(theirs)).confidence_interval()
    assert found.action_ratios["approve"].interval == pytest.approx(tuple(katz), abs=0.005)


@pytest.mark.slow
def test_blocks_give_the_same_segments(lending, policy, small_blocks):
    rows = in_regions(lending.rows(4000, 1)).sort_values("region")
    whole, parts = (policy.evaluate(each(rows), by="region").segments for each in (pd.DataFrame, small_blocks))
    assert list(parts) == list(whole)
    for label, each in parts.items():
        assert (each.rows, each.loss) == pytest.approx((whole[label].rows, whole[label].loss))
        assert each.measures == pytest.approx(whole[label].measures)


@pytest.mark.slow
def test_too_many_segments_are_refused_though_the_sample_missed_them(lending, policy, small_blocks):
    rows = lending.rows(6000, 1).assign(region=[f"r{row % 7 or row}" for row in range(6000)])
    with pytest.raises(InputError, match="more than 400 segments"):
        policy.evaluate(small_blocks(rows), by="region")


@pytest.mark.slow
def test_fit_saves_the_same_policy_and_reports_the_segments(lending, run, tmp_path):
    rows = lending.rows(200).assign(
        day=pd.date_range("2024-01-01", periods=200), fee=[f"{k % 40},5" for k in range(200)]
    )
    rows.assign(x0=(9 * rows.x0).astype(int))[["x0", "day", "fee", "y"]].to_csv("rows.csv", index=False, sep=";")
    (tmp_path / "p.toml").write_text('state = "y"\nmodel = "naive"\nignore = ["day", "fee"]')
    fit = ("fit", "p.toml", "rows.csv")
    assert run(*fit, "-o", "plain").err == run(*fit, "-o", "parted", "--by", "fee").err
    assert (tmp_path / "plain").read_bytes() == (tmp_path / "parted").read_bytes()
    found = json.loads(run(*fit, "--by", "day", "--period", "quarter", "--json").out)
    assert {label: each["rows"] for label, each in found["segments"].items()} == {
        "2024-Q1": 91,
        "2024-Q2": 91,
        "2024-Q3": 18,
    }
    assert sum(each["share"] * each["loss"] for each in found["segments"].values()) == pytest.approx(found["loss"])
    assert "2024-07 *" in run(*fit, "--by", "day").out


@pytest.mark.slow
def test_the_report_keeps_labels_as_text(lending, policy, tmp_path):
    ll.write_report(policy, tmp_path / "r.html", policy.evaluate(in_regions(lending.rows(300, 1)), by="region"))
    page = (tmp_path / "r.html").read_text("utf-8")
    assert all(text in page for text in ("&lt;b&gt;x&lt;/b&gt;", "Risk grades", "Net benefit", "서울"))


@pytest.mark.slow
def test_a_number_has_segments_with_their_coverage():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=1200), "shop": rng.choice(["calm", "wild"], 1200)})
    rows["y"] = 50 + 5 * rows.x + rng.normal(size=1200) * np.where(rows.shop == "wild", 6, 1)
    problem = ll.Problem("y", choose={"stock": {"too_low": 3, "too_high": 1}}, ignore=["shop"])
    policy, new = problem.fit(rows[:600], by="shop"), rows[600:][rows.shop[600:] == "wild"]
    wild, decided = policy.evaluate(rows[600:], by="shop").segments["wild"], policy.decide(new)
    assert wild.loss == pytest.approx(np.maximum(3 * (new.y - decided.action), decided.action - new.y).mean())
    assert wild.mean_choice == pytest.approx(decided.action.mean())
    assert wild.calibration["80%"].observed == pytest.approx(new.y.between(decided.q10, decided.q90).mean())
    assert policy.evaluation.segments["wild"].calibration["80%"].interval[1] < 0.8
    assert "mean stock" in str(policy.evaluation)


def test_with_three_states_an_error_is_another_states_action(lending):
    rows = in_regions(lending.rows(600))
    rows["y"] = rows.y.where(rows.x2 < 1, "ugly")
    policy, new = ll.Problem("y", model="naive", review={"cost": 0.3}).fit(rows[:300], evaluate=False), rows[300:]
    found, new = policy.evaluate(new, by="region"), new[new.region == "서울"]
    actions = policy.decide(new).action
    expected = ((actions != new.y) & (actions != "review")).groupby(new.y).mean().to_dict()
    assert found.segments["서울"].error_rates == pytest.approx(expected)
    assert "The JSON has" in str(found)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"by": "regoin"}, "Did you mean 'region'"),
        ({"period": "day"}, "Name one with by"),
        ({"by": ["a"]}, "one column"),
    ],
)
def test_refusals(lending, policy, options, words):
    with pytest.raises(InputError, match=words):
        policy.evaluate(in_regions(lending.rows(50, 1)), **options)
