"""The evaluation of a policy whose state or action is a number, against sums that are worked out here."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import leastloss as ll
from leastloss.datasets import sampling

STOCK = {"stock": {"too_low": 3, "too_high": 1, "min": 0, "step": 1}}
BATCHES = {"large": "8 * LEAST(y, 40) - 150", "small": "8 * LEAST(y, 15) - 45"}


def shop(count, seed=0):
    rng = np.random.default_rng(seed)
    x, price = rng.normal(size=count), rng.uniform(5, 9, count).round(2)
    return pd.DataFrame({"x": x, "price": price, "y": rng.poisson(np.exp(3 + 0.5 * x))})


def pinball(y, stock):
    return np.maximum(3 * (y - stock), stock - y)


@pytest.fixture(scope="module")
def rows():
    return shop(400)


@pytest.fixture(scope="module")
def later():
    return shop(300, 1)


@pytest.fixture(scope="module")
def policy(rows):
    return ll.Problem("y", choose=STOCK, baseline="20 + 10 * x").fit(rows)


def revised(policy, on=None, **keys):
    return policy.revise(ll.Problem("y", **keys), on=on)


def test_later_figures_are_those_of_the_decisions(policy, rows, later):
    found, decided, y = policy.evaluate(pd.concat([rows, later])), policy.decide(later), later.y.to_numpy()
    assert (found.rows, found.trained_on) == (300, 400)
    assert found.loss == pytest.approx(pinball(y, decided.action).mean())
    assert found.promised == pytest.approx(decided.expected_loss.mean())
    below, mean = np.floor(decided["mean"]), decided["mean"]
    on_mean = below + (pinball(mean, below + 1) < pinball(mean, below))
    assert found.baselines == pytest.approx(
        {
            "constant": min(pinball(y, stock).mean() for stock in range(200)),
            "mean": pinball(y, on_mean).mean(),
            "baseline": pinball(y, 20 + 10 * later.x).mean(),
        }
    )
    assert found.choice.mean == pytest.approx(decided.action.mean())


def test_the_held_out_loss_is_near_the_oracles_and_proven(policy, rows):
    found, oracle = policy.evaluation, pinball(rows.y, stats.poisson.ppf(0.75, np.exp(3 + 0.5 * rows.x))).mean()
    assert oracle * 0.98 < found.loss < oracle * 1.15
    assert found.savings["constant"].proven
    assert not found.withheld


def test_the_best_constant_is_found_under_a_loss_with_steps(policy, later):
    stepped = revised(policy, choose={"a": {"loss": "a + CASE WHEN y > a THEN 70 ELSE 0 END", "min": 0}})
    best = min((a + 70 * (later.y > a)).mean() for a in range(200))
    assert stepped.evaluate(later).baselines["constant"] == pytest.approx(best)


def test_under_a_squared_error_the_mean_is_no_rival(policy, later):
    found = revised(policy, choose={"guess": {}}).evaluate(later)
    assert found.savings["mean"].same_actions
    assert found.baselines["constant"] == pytest.approx(later.y.var(ddof=0))


def test_coverage_allows_for_ties():
    stated = ll.Problem(prior={"y": {"family": "poisson", "mean": 1}}, choose=STOCK).policy()
    y = stats.poisson.ppf((np.arange(2000) + 0.5) / 2000, 1)
    assert [band.observed for band in stated.evaluate({"y": y}).coverage] == pytest.approx([0.5, 0.8, 0.95], abs=2e-3)
    assert "surer than it should be" in str(stated.evaluate({"y": 3 * y}))


def test_rivals_keep_to_the_rules_and_all_are_judged_by_what_was_realised(policy, later):
    choose = {"stock": {"gain": "7 * LEAST(stock, y) - 3 * stock", "min": 0, "step": 1}}
    rules, realised = {"shut": {"when": "x < -1", "action": "0"}}, {"stock": "paid * LEAST(stock, y) - 3 * stock"}
    judged, paid = revised(policy, choose=choose, rules=rules, realised=realised), later.price.where(later.x < 1)
    found = judged.evaluate(later.assign(paid=paid))

    def loss(stock):
        return (3 * stock - paid.fillna(7) * np.minimum(stock, later.y)).mean()

    assert found.loss == pytest.approx(loss(judged.decide(later).action))
    assert found.baselines["constant"] == pytest.approx(min(loss(stock * (later.x >= -1)) for stock in range(100)))
    assert found.rule_shares == pytest.approx({"shut": (later.x < -1).mean()})


def test_named_actions_are_compared_with_each_constant_and_the_mean(policy, later):
    named = revised(policy, gain=BATCHES, baseline="small")
    found, decided = named.evaluate(later), named.decide(later)
    gains = [8 * np.minimum(later.y, 40) - 150, 8 * np.minimum(later.y, 15) - 45]
    assert -found.loss == pytest.approx(np.where(decided.action == "large", *gains).mean())
    assert -found.baselines["mean"] == pytest.approx(np.where(decided["mean"] > 28.125, *gains).mean())
    assert -found.baselines["constant"] == pytest.approx(max(each.mean() for each in gains))
    assert -found.baselines["baseline"] == pytest.approx(gains[1].mean())


@pytest.mark.parametrize("ignore", [[], ["x", "price"]])
def test_a_share_that_is_priced_on_held_out_rows_holds_on_new_ones(rows, ignore):
    require = {"oven": {"share": "large", "at_most": 0.1}}
    priced = ll.Problem("y", gain=BATCHES, require=require, ignore=ignore).fit(rows)
    share = (priced.decide(shop(4000, 2)).action == "large").mean()
    assert share == pytest.approx(priced.evaluation.requirements["oven"].achieved, abs=0.04)
    assert share < 0.14


def test_a_total_is_met_as_decide_meets_it(policy, later):
    shelf = revised(policy, choose=STOCK, require={"shelf": {"total": "stock", "at_most": 4500}})
    found = shelf.evaluate(later)
    assert found.loss == pytest.approx(pinball(later.y, shelf.decide(later).action).mean())
    assert (found.requirements["shelf"].achieved, found.constant_action) == pytest.approx((4500, 15))


def shelf_of(at_most, **keys):
    return {"shelf": {"total": "stock", "at_most": at_most, **keys}}


def test_a_batch_counts_rows_whatever_they_weigh(rows, later):
    problem = ll.Problem("y", choose=STOCK, weight="n", require=shelf_of(2250, batch=50))
    policy, later = problem.fit(rows.assign(n=3), evaluate=False), later[:50].assign(n=3)
    found = policy.evaluate(later)
    assert found.loss == pytest.approx(pinball(later.y, policy.decide(later).action).mean())
    assert (found.choice.mean, found.requirements["shelf"].achieved) == pytest.approx((15, 2250))


@pytest.mark.slow
def test_a_batch_that_cannot_meet_a_total_withholds_proof(policy, rows, later):
    keys = {"choose": {"stock": STOCK["stock"] | {"min": "promised"}}, "require": shelf_of(3000, batch=100)}
    later = later.assign(promised=np.where(np.arange(300) == 7, 3001, 0))
    found = revised(policy, **keys).evaluate(later)
    assert found.withheld[0].startswith("33% of the rows are in batches that cannot meet the totals")
    assert not any(saving.proven for saving in found.savings.values())
    with pytest.raises(ll.InputError, match="cannot be met"):
        ll.Problem("y", **keys).fit(rows.assign(promised=31))


@pytest.mark.parametrize(("baseline", "meets"), [("15", True), ("15.1", False)])
def test_a_baseline_that_breaks_a_total_is_marked(policy, later, baseline, meets):
    found = revised(policy, choose=STOCK, require=shelf_of(4500), baseline=baseline).evaluate(later)
    assert (found.baseline_meets, "breaks a requirement" in str(found)) == (meets, not meets)


def test_revise_compares_numbers_in_batches_of_the_usual_size(policy, later):
    new = revised(policy, later[:60], choose=STOCK, require=shelf_of(500, batch=20))
    after = np.concatenate([new.decide(later[start : start + 20]).action for start in (0, 20, 40)])
    is_changed = after != policy.decide(later[:60]).action
    assert [each.after for each in new.last_change.changes] == after[is_changed].tolist()


def test_a_number_for_classes_is_measured_at_the_stated_prior(rows, later):
    rows, later = (each.assign(y=np.where(each.y > 28, "bad", "good")) for each in (rows, later))
    limit = {"gain": {"good": "20 * SQRT(limit)", "bad": "-5 * limit"}, "min": 0, "max": 900, "step": 10}
    lender = ll.Problem("y", choose={"limit": limit}, prior={"good": 0.9, "bad": 0.1}, model="naive").fit(rows)
    found, is_bad = lender.evaluate(later), (later.y == "bad").to_numpy()

    def loss(limits):
        return 0.1 * 5 * limits[is_bad].mean() - 0.9 * 20 * np.sqrt(limits[~is_bad]).mean()

    assert found.loss == pytest.approx(loss(lender.decide(later).action))
    assert found.baselines["constant"] == pytest.approx(min(loss(np.full(300, a)) for a in range(0, 901, 10)))
    assert lender.evaluation.savings["constant"].proven


@pytest.mark.parametrize("leak", ["y.clip(upper=25)", "y * (5 + price / 10)"])
def test_a_column_that_gives_the_number_away_withholds_proof(rows, leak):
    found = ll.Problem("y", choose=STOCK).fit(rows.assign(sold=rows.eval(leak, engine="python"))).evaluation
    assert found.giveaways == ("sold",)
    assert not any(saving.proven for saving in found.savings.values())


@pytest.mark.parametrize(("name", "noise"), [("customer_id", 1), ("customer", 1), ("customer", 8)])
def test_customers_are_held_out_whole_so_that_knowing_them_proves_nothing(name, noise):
    rng, customers = np.random.default_rng(0), np.arange(400) // 8
    z, levels = rng.normal(size=(2, 50))[:, customers]
    z = z if name == "customer_id" else rng.normal(size=400)  # so that only the name's column shows who is who
    visits = {name: customers, "z": z, "y": 50 + 10 * levels + noise * rng.normal(size=400)}
    found = ll.Problem("y", choose=STOCK).fit(visits).evaluation
    assert (found.method, found.savings["constant"].proven) == ("groups", False)


def test_an_amount_that_is_named_like_a_customer_stays_evidence():
    balance = (rng := np.random.default_rng(0)).integers(0, 80, 400)
    accounts = {"account": balance, "z": rng.normal(size=400), "y": balance + rng.normal(0, 9, 400)}
    found = ll.Problem("y", choose=STOCK).fit(accounts).evaluation
    assert (found.method, found.savings["constant"].proven) == ("folds", True)


def test_two_cases_prove_nothing():
    found = ll.Problem("y", choose=STOCK, baseline="20").fit({"x": [0.3, 0.1], "y": [5, 6]}).evaluation
    assert not any(saving.proven for saving in found.savings.values())


def test_a_level_that_moves_is_tested_forward():
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=400)
    y = 100 + np.maximum(np.arange(400) - 300, 0) + rng.normal(0, 3, 400)
    policy = ll.Problem("y", choose=STOCK).fit(pd.DataFrame({"day": days, "y": y}))
    found = policy.evaluation
    assert (found.method, found.loss) == ("latest", found.forward_loss)
    assert found.loss > 3 * found.folds_loss
    assert not policy.summarise(pd.DataFrame({"day": days[-30:] + pd.Timedelta(days=30)})).unlike_training


def test_shops_that_share_a_busy_day_are_not_independent_cases():
    def days(first, seed):
        rng, day = np.random.default_rng(seed), np.arange(1200) // 30
        y = 100 + 10 * rng.normal(size=40)[day] + rng.normal(size=1200)
        return pd.DataFrame({"day": pd.date_range(first, periods=40)[day], "x": rng.normal(size=1200), "y": y})

    policy, later = ll.Problem("y", choose=STOCK).fit(days("2024-01-01", 0), evaluate=False), days("2024-02-10", 1)
    by_day = pinball(later.y, policy.decide(later).action).groupby(later.day).mean()
    assert np.ptp(policy.evaluate(later).interval) > 3 * by_day.sem()


def test_outcomes_of_only_the_large_orders_prove_nothing(policy, later):
    found = policy.evaluate(later.assign(y=later.y.where(later.x > 0)))
    assert "depends on its action" in found.withheld[0]


def test_a_weight_counts_as_so_many_rows(rows, later):
    policy = ll.Problem("y", choose=STOCK, weight="n").fit(rows.assign(n=1), evaluate=False)
    counts, losses = 1 + np.arange(300) % 4, pinball(later.y, policy.decide(later).action)
    assert policy.evaluate(later.assign(n=counts)).loss == pytest.approx(np.average(losses, weights=counts))


def test_too_many_rows_are_sampled_and_said_to_be(policy, monkeypatch, tmp_path):
    monkeypatch.setattr(sampling, "MOST_ROWS", 500)
    (many := shop(3000, 3)).to_csv(tmp_path / "many.csv", index=False)
    found = policy.evaluate(tmp_path / "many.csv")
    assert found.rows < 600
    assert "sample of the 3,000 rows" in found.sampling
    assert found.interval[0] < pinball(many.y, policy.decide(many).action).mean() < found.interval[1]


def test_new_prices_need_no_refit(policy, rows, later):
    choose = {"stock": {"too_low": 1, "too_high": 1, "step": 1}}
    new, refitted = revised(policy, later, choose=choose), ll.Problem("y", choose=choose).fit(rows, evaluate=False)
    assert new.decide(later).equals(refitted.decide(later))
    assert len(new.last_change.changes) == (new.decide(later).action != policy.decide(later).action).sum()
    assert "down, by" in str(new.last_change)


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda p, rows: revised(p), "takes the state for a class"),
        (lambda p, rows: p.revise(prior_from=rows), "--prior-from is not available"),
        (lambda p, rows: ll.Problem("y", choose=STOCK, model="naive").fit(rows), "'naive' is a model of classes"),
        (lambda p, rows: ll.Problem("y", choose=STOCK, monotone={"x": "y"}), r"\[monotone\] does not apply"),
        (lambda p, rows: ll.Problem("y", choose=STOCK, calibrate=False), "calibrate = false does not apply"),
        (lambda p, rows: ll.Problem("y", choose={"a": {"min": 0}}, realised={"a": "a - y"}), "no loss or gain"),
        (lambda p, rows: ll.Problem("y", choose={"a": {}}, scores={"too_low": "price"}), "the forecast of the state"),
        (lambda p, rows: ll.Problem("y", choose=STOCK, columns={"y": "category"}), "take the state for a number"),
        (lambda p, rows: ll.Problem(prior={"y": {"values": [0, 1]}}, choose=STOCK, baseline="y"), "baseline reads"),
        (lambda p, rows: p.evaluate(rows.assign(y="many")), "The state must be a number"),
        (lambda p, rows: p.evaluate(rows.assign(x=rows.x.where(rows.x < 2))), "baseline gives no number"),
        (lambda p, rows: revised(p, choose={"a": {"loss": "ABS(LN(y) - a)"}}).evaluate(rows.assign(y=0)), "true state"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(policy, later, use, words):
    with pytest.raises(ll.InputError, match=words):
        use(policy, later)


def test_compare_tries_the_models_of_a_number(rows):
    found = ll.Problem("y", choose=STOCK, scores={"y": "price"}).compare(rows[:150])
    assert set(found.models) == {"scorecard", "best", "scores"}
    assert found.models["scores"].excess_interval[0] > 0


@pytest.mark.parametrize("model", ["scorecard", "best"])
def test_a_saved_policy_decides_alike_and_has_the_same_bytes(rows, later, tmp_path, model):
    problem, (first, second) = ll.Problem("y", choose=STOCK, model=model), (tmp_path / "a", tmp_path / "b")
    (fitted := problem.fit(rows, evaluate=False)).save(first)
    assert ll.Policy.load(first).decide(later).equals(fitted.decide(later))
    for again in (ll.Policy.load(first), problem.fit(rows, evaluate=False)):
        again.save(second)
        assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize(
    "damage",
    [
        lambda index: index["number_model"]["predictors"].update(sources=[0, 9]),
        lambda index: index["number_model"]["transform"].update(power=7),
        lambda index: index["problem"].pop("choose"),
        lambda index: index["evaluation"].update(coverage=[]),
    ],
)
def test_a_file_whose_parts_do_not_fit_is_refused(policy, tmp_path, damage):
    policy.save(tmp_path / "sound")
    assert ll.Policy.load(tmp_path / "sound").evaluation == policy.evaluation
    with zipfile.ZipFile(tmp_path / "sound") as sound, zipfile.ZipFile(tmp_path / "damaged", "w") as damaged:
        damage(index := json.loads(sound.read("policy.json")))
        for name in sound.namelist():
            damaged.writestr(name, json.dumps(index) if name == "policy.json" else sound.read(name))
    with pytest.raises(ll.InputError, match="damaged"):
        ll.Policy.load(tmp_path / "damaged")


def test_init_drafts_a_file_that_fits(run, rows, tmp_path):
    rows.rename(columns={"y": "units sold"}).to_csv("shop.csv", index=False)
    draft = run("init", "shop.csv", "--state", "units sold").out
    with_formula = draft.replace("too_", "# too_").replace("# gain", "gain")
    for text in (draft, with_formula):
        (tmp_path / "shop.toml").write_text(text)
        assert ll.Problem.load("shop.toml").fit("shop.csv", evaluate=False).problem.number == "units sold"
    rows.assign(y=rows.y // 10).to_csv("few.csv", index=False)
    assert "[loss]" in run("init", "few.csv", "--state", "y").out
    assert "[choose." in run("init", "few.csv", "--state", "y", "--number").out


def test_the_report_and_show_have_each_columns_curve(policy, tmp_path):
    curve = policy.show().effects[0]
    assert np.interp([-1, 0, 1], curve.values, curve.means) == pytest.approx(np.exp([2.5, 3, 3.5]), rel=0.1)
    ll.write_report(policy, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(part in page for part in ("The policy saves", 'aria-label="Coverage"', 'aria-label="x"'))
    assert "No saving has been measured" in replace(policy, evaluation=None)._repr_html_()


STATES = {
    "normal": lambda x, u: 50 + 10 * x + 8 * stats.norm.ppf(u),
    "skewed": lambda x, u: np.exp(3 + 0.5 * x + stats.norm.ppf(u)),
    "heavy": lambda x, u: 50 + 10 * x + 8 * stats.t.ppf(u, 3),
    "noise": lambda x, u: 0 * x + 10 * stats.gamma.ppf(u, 2),
}
LOSSES = {
    "linear": ({"too_low": 3, "too_high": 1}, pinball),
    "squared": ({}, lambda y, a: (y - a) ** 2),
    "stepped": ({"loss": "a + CASE WHEN y > a THEN 500 ELSE 0 END", "min": 0}, lambda y, a: a + 500 * (y > a)),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("state", "loss"),
    [*((state, "linear") for state in STATES), ("skewed", "squared"), ("heavy", "squared"), ("skewed", "stepped")],
)
def test_the_interval_covers_the_true_loss(state, loss):
    """The true loss is a sum over a grid of x and of the noise's quantiles, which is finer in the tails."""
    (choice, paid), trials, covered, proven = LOSSES[loss], 100, 0, 0
    x, edges = stats.norm.ppf((np.arange(200) + 0.5) / 200), 1 / (1 + np.exp(-np.linspace(-25, 25, 4001)))
    states = STATES[state](x[:, None], (edges[1:] + edges[:-1]) / 2)
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        drawn = rng.normal(size=300)
        policy = ll.Problem("y", choose={"a": choice}).fit({"x": drawn, "y": STATES[state](drawn, rng.random(300))})
        true = (paid(states, policy.decide({"x": x})["action"].to_numpy()[:, None]) @ np.diff(edges)).mean()
        covered += policy.evaluation.interval[0] <= true <= policy.evaluation.interval[1]
        proven += policy.evaluation.savings["constant"].proven
    print(f"{state}, {loss}: covered {covered} and proven {proven} of {trials}")
    assert covered >= 0.92 * trials
    assert state != "noise" or proven <= 0.025 * trials
