"""Required shares and totals, against enumeration, closed forms and new simulated rows."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import leastloss as ll

EXAMPLES = Path(__file__).parents[2] / "examples"
SCORE = {"x": {s: {"family": "normal", "mean": m, "sd": 1} for s, m in (("good", 0), ("bad", 1.5))}}
LENDING = {
    "prior": {"good": 0.8, "bad": 0.2},
    "likelihood": SCORE,
    "gain": {
        "approve": {"good": "0.3 * amount", "bad": "-0.6 * amount"},
        "half": {"good": 150, "bad": -200},
        "decline": 0,
    },
}
SCREEN = {"state": "s", "loss": {"wait": {"ill": 3, "well": 0}, "treat": {"ill": 0, "well": 1}}}
SENSITIVITY = {"share": "treat", "state": "ill", "at_least": 0.95}


def applicants(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {"x": rng.normal(0, 1, rows), "amount": rng.integers(100, 2000, rows), "old": rng.integers(0, 2, rows)}
    )


def patients(rows, seed):
    rng = np.random.default_rng(seed)
    ill, age = rng.random(rows) < 0.2, rng.uniform(20, 90, rows).round()
    marks = {"x": rng.normal(1.2 * ill * (1.3 - age / 120)), "y": rng.normal(0.8 * ill)}
    return pd.DataFrame(marks | {"age": age, "s": np.where(ill, "ill", "well")})


def gains_by_action(rows):
    p = ll.Problem(**LENDING).policy().decide(rows).p_bad.to_numpy()
    return np.array([rows.amount * (0.3 - 0.9 * p), 150 - 350 * p, 0 * p])


def totals(rows, share=0.25):
    return {
        "exposure": {"total": "approve", "of": "amount", "at_most": round(rows.amount.sum() * share)},
        "halves": {"total": "half", "at_most": round(len(rows) * 0.2)},
        "old": {"total": "approve", "where": "old = 1", "at_least": round(rows.old.sum() * 0.4)},
    }


def within(rows, require, actions):
    """Whether each line of actions meets the three totals."""
    approved = actions == 0
    return (
        (approved @ rows.amount.to_numpy() <= require["exposure"]["at_most"])
        & ((actions == 1).sum(axis=-1) <= require["halves"]["at_most"])
        & (approved @ rows.old.to_numpy() >= require["old"]["at_least"])
    )


def codes(decided):
    return decided.action.map({"approve": 0, "half": 1, "decline": 2}).to_numpy(int)


@pytest.mark.parametrize("seed", range(10))
def test_a_small_batch_gets_the_best_of_all_its_assignments(seed):
    rows = applicants(9, seed)
    require, every = totals(rows), np.array(list(product(range(3), repeat=9)))
    best = gains_by_action(rows)[every, np.arange(9)].sum(axis=1)[within(rows, require, every)].max()
    decided = ll.Problem(**LENDING, require=require).policy().decide(rows)
    assert (within(rows, require, codes(decided)), decided.expected_gain.sum()) == (True, pytest.approx(best, rel=1e-4))


@pytest.mark.parametrize(("seed", "is_graded"), [(0, False), (1, False), (2, True), (3, True)])
def test_a_large_batch_is_within_a_row_per_total_of_the_bound_in_memory_and_in_blocks(seed, is_graded, small_blocks):
    rows = applicants(2000, seed)
    rows = rows.assign(x=rows.x.round()) if is_graded else rows  # then hundreds of rows tie for the last of the money
    require, gains, none = totals(rows), gains_by_action(rows), np.zeros(2000)
    uses = [[*rows.amount, *none], [*none, *none + 1], [*-rows.old, *none]]
    limits = [require["exposure"]["at_most"], require["halves"]["at_most"], -require["old"]["at_least"]]
    from scipy.sparse import eye, hstack, vstack

    lines = vstack([np.array(uses), hstack([eye(2000)] * 2)])
    bound = -optimize.linprog(-gains[:2].ravel(), lines, [*limits, *none + 1]).fun
    policy = ll.Problem(**LENDING, require=require).policy()
    decided, summary = policy.decide(rows), policy.summarise(small_blocks(rows))
    assert within(rows, require, codes(decided))
    assert bound - np.median(np.ptp(gains, axis=0)) <= decided.expected_gain.sum() <= bound + 1e-6
    assert -summary.expected_loss == pytest.approx(decided.expected_gain.sum())
    assert summary.requirements["exposure"].achieved == rows.amount[decided.action == "approve"].sum()


@pytest.mark.parametrize("is_graded", [False, True])
def test_a_sample_of_a_huge_batch_only_saves_time(is_graded, monkeypatch):
    rows = applicants(20_000, 0)
    rows = rows.assign(x=rows.x.round()) if is_graded else rows
    policy = ll.Problem(**LENDING, require=(require := totals(rows))).policy()
    whole = policy.decide(rows)
    monkeypatch.setattr("leastloss.theory.constraints.allocation._SAMPLED_ROWS", 2400)
    monkeypatch.setattr("leastloss.theory.constraints.allocation._CLOSE_SHARE", 0.3)
    decided = policy.decide(rows)
    assert within(rows, require, codes(decided))
    assert decided.expected_gain.sum() == pytest.approx(whole.expected_gain.sum(), abs=200)


def test_the_best_calls_are_made_and_ties_go_to_the_first():
    rows = applicants(5000, 0).assign(amount=1000)
    keys = LENDING | {"gain": {"approve": LENDING["gain"]["approve"], "decline": 0}}
    policy = ll.Problem(**keys, require={"calls": {"total": "approve", "at_most": 500}}).policy()
    for each in (rows, rows.assign(x=rows.x.round())):
        assert set(each.index[policy.decide(each).action == "approve"]) == set(
            each.x.sort_values(kind="stable").index[:500]
        )


def test_totals_that_cannot_be_met_together_are_refused_with_the_nearest_that_can():
    rows = applicants(300, 0)
    require = {
        "exposure": {"total": "approve", "of": "amount", "at_most": 20_000},
        "halves": {"total": "half", "at_most": 30},
        "count": {"total": "approve", "at_least": 100},
    }
    cheapest = np.sort(rows.amount).cumsum()
    with pytest.raises(ll.InputError, match="'exposure', 'count' cannot be met together") as caught:
        ll.Problem(**LENDING, require=require).policy().decide(rows)
    assert f"at_most = {cheapest[99]} for 'exposure'" in str(caught.value)
    assert f"at_least = {(cheapest <= 20_000).sum()} for 'count'" in str(caught.value)


def test_a_total_is_refused_by_name_where_there_is_no_batch():
    policy = ll.Problem(**SCREEN, require={"beds": {"total": "treat", "at_most": 5}}).fit(
        patients(200, 0), evaluate=False
    )
    for call in (lambda: policy.ask({"x": 1}), lambda: ll.to_sql(policy, "sqlite", "t")):
        with pytest.raises(ll.InputError, match=r"\[require.beds\] is a total"):
            call()


def test_a_case_that_is_reviewed_counts_against_a_total_and_rules_come_first():
    rows, review = applicants(400, 0), {"cost": 20, "capacity": 0.1}
    rules = {
        "big": {"when": "amount > 1900", "action": "approve"},
        "small": {"when": "amount < 200", "forbid": "approve"},
    }
    require = {"exposure": {"total": "approve", "of": "amount", "at_most": 100_000}}
    actions = ll.Problem(**LENDING, review=review, rules=rules, require=require).policy().decide(rows).action
    assert 98_000 < rows.amount[actions.isin(["approve", "review"])].sum() <= 100_000
    assert (set(actions[rows.amount > 1900]), "approve" in set(actions[rows.amount < 200])) == ({"approve"}, False)
    assert (actions == "review").sum() <= 40


def test_neyman_and_pearson():
    overview = ll.Policy.load(EXAMPLES / "neyman_pearson.toml").show()
    rule, figures = overview.rules["least_loss"], overview.requirements["false_alarms"]
    assert (overview.regions[0].high, 1 - rule.miss_rate) == pytest.approx((1.644854, 0.638760), abs=1e-6)
    assert (figures.achieved, figures.price) == pytest.approx((0.05, np.exp(2 * stats.norm.isf(0.05) - 2) - 1))
    assert figures.cost == pytest.approx((0.05 + 0.361240) / 2 - stats.norm.sf(1), abs=1e-6)


def test_shares_that_no_rule_can_reach_are_refused_with_the_nearest_that_can():
    keys = ll.Problem.load(EXAMPLES / "neyman_pearson.toml").to_keys()
    keys["require"]["power"] = {"share": "alarm", "state": "signal", "at_least": 0.9}
    with pytest.raises(ll.InputError, match="'false_alarms', 'power' cannot be met together") as caught:
        ll.Problem.from_keys(keys, "p").policy()
    assert "at_most = 0.237 for 'false_alarms', or else at_least = 0.638 for 'power'" in str(caught.value)


def test_two_shares_with_a_third_action_between_them():
    keys = ll.Problem.load(EXAMPLES / "neyman_pearson.toml").to_keys()
    keys["loss"]["unsure"] = 0.6
    keys["require"]["misses"] = {"share": "ignore", "state": "signal", "at_most": 0.1}
    regions = ll.Problem.from_keys(keys, "p").policy().show().regions
    assert [each.action for each in regions] == ["ignore", "unsure", "alarm"]
    assert (regions[1].low, regions[1].high) == pytest.approx((2 + stats.norm.ppf(0.1), stats.norm.isf(0.05)), abs=1e-4)


@pytest.fixture(scope="module")
def screening():
    elderly = SENSITIVITY | {"where": "age >= 65", "at_least": 0.98}
    return ll.Problem(**SCREEN, require={"all": SENSITIVITY, "elderly": elderly}).fit(patients(4000, 0))


def test_required_shares_hold_on_new_rows_and_are_never_counted_as_a_loss(screening):
    new = patients(40_000, 1)
    treated, ill, figures = screening.decide(new).action == "treat", new.s == "ill", screening.evaluation.requirements
    for name, among, bound in [("all", ill, 0.95), ("elderly", ill & (new.age >= 65), 0.98)]:
        assert figures[name].interval[0] < treated[among].mean() < figures[name].interval[1]
        assert bound <= figures[name].achieved < bound + 0.01
    later = screening.evaluate(new)
    assert later.loss == pytest.approx((3 * (ill & ~treated) + (~ill & treated)).mean())
    assert later.requirements["all"].achieved == pytest.approx(treated[ill].mean())
    assert later.constant_shares == {"wait": pytest.approx(0.02), "treat": pytest.approx(0.98)}
    assert "as if anything but treat cost" in str(later)


def test_the_prices_are_saved_and_ask_agrees_with_decide(screening, tmp_path):
    screening.save(tmp_path / "p")
    loaded, rows = ll.Policy.load(tmp_path / "p"), patients(40, 2).drop(columns="s")
    assert loaded.requirements == screening.requirements == loaded.evaluation.requirements
    answers, decided = [loaded.ask(row) for _, row in rows.iterrows()], screening.decide(rows)
    assert [each.action for each in answers] == list(decided.action)
    assert [each.expected_loss[each.action] for each in answers] == pytest.approx(list(decided.expected_loss))
    assert any("Without the requirements" in note for each in answers for note in each.notes)
    ll.write_report(loaded, tmp_path / "r.html")
    assert "at least 98% of ill cases with age &gt;= 65 get treat" in (tmp_path / "r.html").read_text("utf-8")


def test_revising_needs_rows_to_set_a_price(screening):
    problem = ll.Problem(**SCREEN, require={"all": SENSITIVITY | {"at_least": 0.9}})
    with pytest.raises(ll.InputError, match="Add --on DATA"):
        screening.revise(problem)
    new = patients(20_000, 3)
    for rows in (patients(5000, 4), patients(5000, 4).drop(columns="s")):
        treated = screening.revise(problem, on=rows).decide(new).action == "treat"
        assert treated[new.s == "ill"].mean() == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize("seed", range(3))
def test_a_share_that_falls_inside_one_grade_is_met_by_the_saved_policy_as_reported(graded, seed):
    keys = graded.keys | {"review": None, "require": {"rate": {"share": "approve", "at_least": 0.85}}}
    policy = ll.Problem(**keys).fit(graded.rows(3000, seed))
    share, figures = (policy.decide(graded.rows(20_000, 9)).action == "approve").mean(), policy.requirements["rate"]
    assert share >= 0.85
    assert figures.interval[0] <= share <= figures.interval[1]


def test_a_total_is_evaluated_batch_by_batch_against_calling_at_random():
    require = {"beds": {"total": "treat", "at_most": 5, "batch": 50}}
    keys = SCREEN | {"loss": {"wait": {"ill": 30, "well": 0}, "treat": {"ill": 0, "well": 1}}}
    policy, new = ll.Problem(**keys, require=require).fit(patients(1000, 0)), patients(1500, 1)
    summary = policy.evaluate(new)
    treated = pd.concat(policy.decide(new[start : start + 50]) for start in range(0, 1500, 50)).action == "treat"
    assert summary.requirements["beds"].achieved == pytest.approx(5)
    assert summary.loss == pytest.approx(np.where(treated, new.s == "well", 30 * (new.s == "ill")).mean(), abs=0.12)
    assert (summary.constant_shares, summary.savings["constant"].proven) == (
        pytest.approx({"wait": 0.9, "treat": 0.1}),
        True,
    )


def test_a_sensitivity_is_required_of_a_whole_pathway():
    keys = ll.Problem.load(EXAMPLES / "screen_then_confirm.toml").to_keys() | {"require": {"found": SENSITIVITY}}
    policy = ll.Problem.from_keys(keys, "p").policy()
    assert policy.requirements["found"].achieved == pytest.approx(0.99, abs=0.003)  # either positive is treated
    assert policy.show().plan.loss == pytest.approx(0.05 * 0.01 * 1000 + 0.95 * 0.19 * 1000 + 1.86)


def test_what_cannot_be_held_while_results_are_to_come_is_refused():
    for entry, message in [
        ({"total": "treat", "at_most": 5}, "Require a share instead"),
        (SENSITIVITY | {"where": "x > 0"}, "only a test reveals"),
    ]:
        with pytest.raises(ll.InputError, match=message):
            ll.Problem(**SCREEN, tests={"scan": {"reveals": "x", "cost": 1}}, require={"r": entry})


def test_a_stated_share_that_needs_rows_is_refused_until_it_has_them():
    problem = ll.Problem(**LENDING, require={"rate": {"share": "approve", "at_least": 0.9}})
    with pytest.raises(ll.InputError, match="needs rows to find its price"):
        problem.policy().decide(applicants(5, 0))
    policy = problem.fit(applicants(3000, 0), evaluate=False)
    assert (policy.decide(applicants(3000, 1)).action == "approve").mean() == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"share": "treat"}, "lacks at_least or at_most"),
        ({"share": "treat", "at_least": 95}, "at_least is 95"),
        ({"share": "treet", "at_least": 0.5}, "Did you mean 'treat'"),
        ({"share": "treat", "state": "sick", "at_least": 0.5}, "'sick' is not a state"),
        ({"share": "treat", "total": "treat", "at_least": 0.5}, "both share and total"),
        ({"share": "treat", "of": "age", "at_least": 0.5}, "'of' does not go with a share"),
        ({"total": "treat", "state": "ill", "at_most": 5}, "'state' does not go with a total"),
        ({"share": "treat", "where": "s = 'ill'", "at_least": 0.5}, "reads the state"),
        ({"share": "treat", "where": "agee > 3", "at_least": 0.5}, "Did you mean 'age'"),
        ({"total": "treat", "at_least": 500}, "batch = N"),
    ],
)
def test_faults_are_named(entry, message):
    with pytest.raises(ll.InputError, match=message):
        ll.Problem(**SCREEN, require={"r": entry}).fit(patients(100, 0))


@pytest.mark.slow
def test_a_required_share_is_within_its_interval_in_most_trials_and_met_on_average():
    new, hits, shares = patients(50_000, 999).query("s == 'ill'"), 0, []
    for seed in range(40):
        policy = ll.Problem(**SCREEN, require={"all": SENSITIVITY}).fit(patients(600, seed))
        shares.append((policy.decide(new, accept_shift=["x", "y"]).action == "treat").mean())
        hits += policy.requirements["all"].interval[0] <= shares[-1] <= policy.requirements["all"].interval[1]
    assert (hits >= 36, 0.947 < np.mean(shares) < 0.965) == (True, True)


BEDS = SCREEN | {"loss": {"wait": {"ill": 30, "well": 0}, "treat": {"ill": 0, "well": 1}}, "model": "naive"}


def test_a_batch_is_of_rows_whatever_their_weights():
    require = {"beds": {"total": "treat", "at_most": 100, "batch": 200}}
    policy = ll.Problem(**BEDS, weight="n", require=require).fit(patients(1000, 0).assign(n=10), evaluate=False)
    new = patients(1000, 1).assign(n=10)
    assert (policy.decide(new[:200]).action == "treat").mean() == 0.05
    assert policy.evaluate(new).action_shares["treat"] == pytest.approx(0.05)
    assert "This batch has 1,000 rows, and a usual one 200" in policy.summarise(new).notes[-1]


def test_what_breaks_a_total_is_said_and_proves_nothing():
    keys = BEDS | {"baseline": "IF(x > 0, 'treat', 'wait')"}
    policy = ll.Problem(**keys, require={"beds": {"total": "treat", "at_most": 10, "batch": 100}}).fit(patients(500, 0))
    assert (policy.evaluation.baseline_meets, policy.evaluation.best_simple_rule) == (False, "constant")
    assert policy.evaluation.rule.spans[0].high > 0.3  # the price of a bed is in the threshold
    summary = policy.revise(ll.Problem(**keys, require={"beds": {"total": "treat", "at_least": 500}})).evaluate(
        patients(200, 1)
    )
    assert ("cannot meet the totals" in summary.withheld[0], "That misses the bound" in str(summary)) == (True, True)


def test_revising_compares_actions_in_usual_batches():
    def keys(beds):
        return ll.Problem(**BEDS, require={"beds": {"total": "treat", "at_most": beds, "batch": 100}})

    changes = keys(20).fit(patients(500, 0), evaluate=False).revise(keys(10), on=patients(500, 1)).last_change.changes
    assert len(changes) == 50


def test_review_cannot_be_used_to_evade_a_share():
    require = {"few": {"share": "treat", "at_most": 0.1}}
    shares = ll.Problem(**BEDS, review={"cost": 0.1}, require=require).fit(patients(1000, 0)).evaluation.action_shares
    assert shares["treat"] + shares["review"] <= 0.1


def test_learning_leaves_a_share_unmeasured_and_a_refit_due():
    policy = ll.Problem(**SCREEN, model="naive", require={"all": SENSITIVITY}).fit(patients(1000, 0))
    with pytest.warns(UserWarning, match="prices"):
        assert policy.learn(patients(20, 1)).requirements["all"].achieved is None


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_after_a_forward_test_the_saved_model_meets_the_share(seed):
    def rows(count, seed, times):
        some = patients(count, seed)
        return some.assign(t=times, x=some.x + 2 * (some.s == "well") * times**3, y=some.y + 1.5 * times**3)

    times = np.sort(np.random.default_rng(seed).random(6000))
    policy = ll.Problem(**SCREEN, time="t", require={"all": SENSITIVITY | {"at_least": 0.9}}).fit(
        rows(6000, seed, times)
    )
    new = rows(20_000, 9, np.random.default_rng(9).uniform(0.8, 1, 20_000))
    share = (policy.decide(new).action == "treat")[new.s == "ill"].mean()
    assert policy.requirements["all"].interval[0] < share < policy.requirements["all"].interval[1]
