"""`show --json` alone gives every posterior, by the steps in docs/whole-model.md."""

import json
import re
from bisect import bisect_right
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import leastloss as ll


def place(table, cell):
    """The entries of a column's table that a cell reads, each with its weight."""
    entries = table["entries"]
    if cell is None:
        return [(1, each) for each in entries if each["kind"] == "blank"]
    if same := [(1, each) for each in entries if each["kind"] in ("code", "category") and each["at"] == [cell]]:
        return same
    if isinstance(cell, str):
        return [(1, entries[-1])]
    knots = [each for each in entries if each["kind"] == "knot"]
    at = np.interp(cell, [each["at"][0] for each in knots], range(len(knots)))
    return [(1 - abs(at - k), each) for k, each in enumerate(knots) if abs(at - k) < 1]


def joint_place(table, row, places):
    entries, own = table["entries"], [places[name] for name in table["columns"]]
    kinds, cells = [each[0][1]["kind"] for each in own], [row[name] for name in table["columns"]]
    if table["kind"] == "pair":
        at = [sum(weight * entry["position"] for weight, entry in each) for each in own]
        return [(np.clip(1 - np.abs(np.subtract(at, each["at"])), 0, 1).prod(), each) for each in entries]
    if table["kind"] == "category pair":
        return [(1, next((each for each in entries if each["at"] == cells), entries[-2 + (kinds == ["unseen"] * 2)]))]
    holds = [
        kind not in ("blank", "code")
        and each["category"] in (None, cell)
        and (each["low"] is None or each["low"] < cell)
        and (each["high"] is None or cell <= each["high"])
        for each, kind, cell in zip(table["conditions"], kinds, cells, strict=True)
    ]
    return [(1, each) for each in entries if each["at"] == holds]


def of_tables(part, row):
    tables, singles = part["tables"], {t["columns"][0]: t for t in part["tables"] if t["kind"] == "column"}
    if part["empty_gives_prior"] and all(row[name] is None for name in singles):
        return np.zeros(1)
    row = {name: table["stand_in"] if row[name] is None else row[name] for name, table in singles.items()}
    places = {name: found for name in singles if (found := place(singles[name], row[name]))[0][1]["evidence"]}
    read = {
        t: places[table["columns"][0]] if table["kind"] == "column" else joint_place(table, row, places)
        for t, table in enumerate(tables)
        if set(table["columns"]) <= set(places)
    }
    if all(each[0][1]["kind"] == "unseen" and not any(each[0][1]["evidence"]) for each in places.values()):
        return np.zeros(1)
    if len(read) == len(tables):
        return sum(weight * np.array(entry["evidence"]) for each in read.values() for weight, entry in each)
    curves = {t: sum(weight * np.array(entry["curves"]) for weight, entry in each) for t, each in read.items()}
    return averaged(part["averaging"], tables, curves)


def averaged(given, tables, curves):
    owners = np.repeat(range(len(tables)), [max(len(each["curves"]) for each in t["entries"]) for t in tables])
    covariance, shares, count = np.array(given["covariance"]), np.array(given["log_shares"]), len(owners)
    used, signs = np.flatnonzero(np.isin(owners, list(curves))), np.take([each["sign"] for each in tables], owners)
    values = dict(zip(used, np.concatenate(list(curves.values())), strict=True))
    while True:
        cross = covariance[used, count:]
        slopes = np.linalg.solve(covariance[np.ix_(used, used)] + 1e-10 * np.eye(len(used)), cross)
        if not (is_wrong := slopes[:, 1] * signs[used] < 0).any():
            break
        used = used[~is_wrong]
    if not len(used):
        return np.zeros(1)
    before, left = (
        np.maximum(np.diag(each)[:, None] + np.diag(each) - 2 * each, 0)
        for each in (covariance[count:, count:], covariance[count:, count:] - slopes.T @ cross)
    )
    odds = [values[k] for k in used] @ slopes + given["means"] + shares
    chances = (
        special.expit((odds[:, None] - odds)[..., None] + np.sqrt(left)[..., None] * given["nodes"]) @ given["weights"]
    )
    return (
        -np.log((chances.T / chances).sum(axis=1)) - shares - left.sum() / before.sum() * np.array(given["corrections"])
    )


def level(levels, cell):
    """The log chances of a cell's level, and whether it is also read as a number."""
    if cell is None:
        return levels["blank"], False
    if levels["cuts"] is None:
        return dict(zip(levels["labels"], levels["log_chances"], strict=True)).get(cell, levels["unseen"]), False
    at, codes = bisect_right(levels["cuts"], cell), dict(levels["codes"])
    return (codes[cell], False) if cell in codes else (levels["log_chances"][at], at == levels["main"])


def of_densities(part, row, states):
    found = {each["column"]: level(each, row[each["column"]]) for each in part["levels"]}
    numbers = {name: x for name, x in row.items() if x is not None and found.get(name, (None, True))[1]}
    logs = np.log([each["share"] for each in part["densities"]]) + sum(np.array(x or 0) for x, _ in found.values())
    for k, each in enumerate(part["densities"]):
        for name, x in numbers.items():
            if t := each["student_t"].get(name):
                logs[k] += stats.t.logpdf(x, t["dof"], t["centre"], t["scale"])
            if gamma := each["negative_binomial"].get(name):
                logs[k] += stats.nbinom.logpmf(x, gamma["shape"], gamma["rate"] / (1 + gamma["rate"]))
        if kept := [j for j, name in enumerate(each["means"]) if name in numbers]:
            z = [(numbers[name] - mean) / each["sds"][name] for name, mean in each["means"].items() if name in numbers]
            logs[k] += stats.multivariate_normal.logpdf(z, cov=np.array(each["correlations"])[np.ix_(kept, kept)])
            logs[k] -= np.log(list(each["sds"].values()))[kept].sum()
    evidence = [special.logsumexp(logs[[each["state"] == s for each in part["densities"]]]) for s in states]
    return np.array(evidence), sum(name in numbers or found.get(name, [None])[0] is not None for name in row)


def of_given_scores(given, row, states):
    scores = {state: row[name] for name, state in given["states"].items()}
    if given["are_probabilities"]:
        odds = np.log(np.maximum([scores.get(state, 1 - sum(scores.values())) for state in states], 1e-9))
    else:
        origins = dict(zip(scores, given["origins"].values(), strict=True))
        odds = np.array([(scores.get(state, 0) - origins.get(state, 0)) / given["unit"] for state in states])
    if given["knots"]:
        odds = np.array(list(map(np.interp, special.log_softmax(odds), given["knots"], given["values"])))
    return odds - given["log_shares"]


def posterior(shown, row):
    whole, row = shown["whole_model"], {name: row[name] for name in shown["columns"]}
    (part,), (stage,), known = whole["parts"], whole["stages"], sum(cell is not None for cell in row.values())
    if part["kind"] == "densities":
        evidence, known = of_densities(part, row, whole["states"])
    if stage["needs"] and known < (len(row) if "every cell" in stage["needs"] else 1):
        return np.array(whole["prior"])
    if part["kind"] != "densities":
        evidence = (
            of_tables(part, row) if part["tables"] else of_given_scores(part["given_scores"], row, whole["states"])
        )
    even, (slope,), (bend,) = special.log_softmax(evidence), stage["slopes"], stage["asinh_slopes"]
    x = slope * even + bend * 2 * np.arcsinh(even / 2) + np.array(stage["shifts"])
    if whole["relaxes_damping"]:
        x += (len(row) - known) / (known * (len(row) - 1)) * ((x - stage["shifts"]) / (slope + bend) - x)
    x += np.log(whole["prior"])
    return special.softmax(np.maximum(x - x.max(), whole["least_log_odds"]))


def simulated(count, states=2, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, count))
    job, late = rng.choice(list("pqr"), count), rng.choice([-9, 0, 1, 2, 3], count)
    risk = 0.6 * c + 1.5 * a * b + 3 * ((job == "p") & (a > 0) & (late > 0)) + (late == -9) + rng.logistic(size=count)
    owed = np.where(rng.random(count) < 0.3, 0, rng.normal(100 + 4 * risk, 10).round(2))
    rows = pd.DataFrame({"a": a, "b": b, "c": c, "job": job, "late": late, "owed": owed})
    rows = rows.assign(calls=rng.poisson(20 + (risk > 1)), b=rows.b.mask(rng.random(count) < 0.05))
    return rows.assign(y=np.array(["low", "high", "top"])[np.digitize(risk, [1.5, 3][: states - 1])])


def assert_rebuilt(policy, cases, run):
    policy.save("a.policy")
    shown = json.loads(run("show", "a.policy", "--json").out)
    assert (shown["whole_model"]["not_listed"], shown["version"]) == ([], policy.version)
    rebuilt = [posterior(shown, row) for row in cases.astype(object).where(cases.notna(), None).to_dict("records")]
    decided = policy.decide(cases)[[f"p_{state}" for state in shown["whole_model"]["states"]]]
    np.testing.assert_allclose(rebuilt, decided, rtol=1e-7, atol=1e-12)
    return shown["whole_model"]["parts"][0]


SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("model", "states", "keys"),
    [
        ("scorecard", 2, {"prior": {"low": 0.9, "high": 0.1}}),
        pytest.param(
            "scorecard", 2, {"monotone": {"c": "high", "late": "high"}, "unknown_if_blank": ["b"]}, marks=SLOW
        ),
        pytest.param("scorecard", 3, {}, marks=SLOW),
        ("naive", 3, {}),
        pytest.param("gaussian", 2, {}, marks=SLOW),
        pytest.param("mixture", 2, {}, marks=SLOW),
    ],
)
def test_the_json_gives_every_posterior(model, states, keys, run):
    problem = ll.Problem("y", model=model, columns={"calls": "count"}, codes={"late": [-9]}, **keys)
    cases = simulated(60, states, seed=1).drop(columns="y")
    cases = cases.mask(np.random.default_rng(0).random(cases.shape) < 0.1)
    cases.loc[::7, "job"], cases.loc[::5, "a"], cases.loc[1] = "new", 6.0, np.nan
    part = assert_rebuilt(problem.fit(simulated(1200, states), evaluate=False), cases, run)
    assert model != "scorecard" or {table["kind"] for table in part["tables"]} > {"column"}


@pytest.mark.parametrize("column", ["c", "chance"])
def test_the_json_gives_the_posteriors_of_given_scores(column, run):
    rows = simulated(300).assign(chance=lambda rows: special.expit(rows.c))[[column, "y"]]
    policy = ll.Problem("y", model="scores", scores={"high": column}).fit(rows, evaluate=False)
    rows.loc[0, column] = np.nan
    assert_rebuilt(policy, rows[:20], run)
    assert "curve" in str(policy.show())


def test_what_is_not_listed_is_named():
    rows = simulated(120).assign(note=lambda rows: "paid " + rows.job)[["a", "note", "y"]]
    overview = ll.Problem("y", model="naive", columns={"note": "text"}).fit(rows, evaluate=False).show()
    assert [part.kind for part in overview.whole_model.parts] == ["densities", "text"]
    assert re.search(
        r"words in its texts decides too, and is not listed.*every number of the rest", " ".join(str(overview).split())
    )


@SLOW
def test_trees_and_networks_are_named(tmp_path):
    policy = ll.Problem("y", model="best").fit(simulated(200)[["a", "c", "y"]], evaluate=False)
    ll.write_report(policy, tmp_path / "a.html")
    for text in (" ".join(str(policy.show()).split()), (tmp_path / "a.html").read_text("utf-8")):
        assert "trees decide too, and are not listed" in text
        assert "networks decide too, and are not listed" in text


def test_a_binned_column_has_one_line():
    rows = simulated(400)[["a", "owed", "y"]]
    (line,) = re.findall(r"^  owed .*", str(ll.Problem("y", model="gaussian").fit(rows, evaluate=False).show()), re.M)
    owed = rows.owed[rows.y == "high"]
    mean, share = map(float, re.search(r"([\d.]+) ± [\d.]+ in (\d+)%", line).groups())
    assert (mean, share) == pytest.approx((owed[owed > 0].mean(), 100 * (owed > 0).mean()), abs=1.5)


@SLOW
def test_the_report_has_every_table(run):
    policy = ll.Problem("y").fit(simulated(1200), evaluate=False)
    ll.write_report(policy, "a.html")
    page, (part,) = Path("a.html").read_text("utf-8").partition('id="whole-model"')[2], policy.show().whole_model.parts
    printed = re.findall(r"(?<!<tr>)<td>([-+]\d+\.\d{3})</td>", page)[2:]  # after the prior
    entries = [-entry.evidence[1] for table in part.tables for entry in table.entries if entry.evidence]
    assert len(part.tables) > len(policy.columns)
    assert list(map(float, printed)) == pytest.approx(entries, abs=5.001e-4)


@SLOW
def test_a_number_has_a_mean_at_each_code_and_is_not_said_to_be_whole():
    rows = simulated(400)[["a", "late"]].assign(spent=lambda rows: rows.a + 10 * (rows.late == -9))
    overview = ll.Problem("spent", columns={"spent": "number"}, codes={"late": [-9]}).fit(rows, evaluate=False).show()
    (effect,) = (each for each in overview.effects if each.part == "code")
    assert effect.values == ("-9", "(no code)")
    assert effect.means[0] - effect.means[1] == pytest.approx(10, abs=1)
    assert overview.whole_model is None
    assert "not the whole model" in overview.notes[-1]
