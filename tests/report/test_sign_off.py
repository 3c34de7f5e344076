import hashlib
import html
import re
import tomllib
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from leastloss.evaluation.curves import ReliabilityBin
from leastloss.report.figures import charts
from leastloss.report.text.problem_file import whole_problem_text

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.toml"))
KEYS = {
    "state": "상태",
    "model": "naive",
    "loss": {"승인": {"정상": 0, "</pre>": '0.6 * "대출 금액"'}, "거절\n": 0.25},
    "baseline": "CASE WHEN x > 1 THEN '승인' ELSE 'review' END",
    "review": {"cost": 0.1},
    "rules": {"큰 금액": {"when": '"대출 금액" > 2.5', "forbid": ["승인"]}},
    "require": {"floor": {"share": "승인", "at_least": 0.1}},
}


def test_the_printed_problem_is_the_same_problem():
    for problem in [*map(ll.Problem.load, EXAMPLES), ll.Problem(**KEYS | {"loss": KEYS["loss"] | {"b": 1e22}})]:
        again = ll.Problem.from_keys(tomllib.loads(whole_problem_text(problem)), "again")
        assert again.to_keys() == problem.to_keys()


@pytest.mark.slow
def test_the_report_names_its_data_its_versions_and_its_whole_problem(tmp_path):
    random = np.random.default_rng(0)
    x, data = random.normal(size=200), tmp_path / "대출.csv"
    states = np.where(x + random.normal(size=200) > 0.5, "</pre>", "정상")
    pl.DataFrame({"x": x, "대출 금액": random.uniform(1, 3, 200), "상태": states}).write_csv(data)
    policy = ll.Problem(**KEYS | {"loss": {"승인": KEYS["loss"]["승인"], "거절": 0.25}}).fit(data)
    for name in ("a.html", "b.html"):
        ll.write_report(policy, tmp_path / name, data=data)
    page = (tmp_path / "a.html").read_text("utf-8")
    assert page == (tmp_path / "b.html").read_text("utf-8")
    checksum = hashlib.sha256(data.read_bytes()).hexdigest()
    for fact in (policy.version, version("leastloss"), "대출.csv", checksum, "200 rows", "Validated by", "as accurate"):
        assert fact in page
    assert str(tmp_path) not in page
    printed = tomllib.loads(html.unescape(re.search("<pre>(.*?)</pre>", page, re.S)[1]))
    assert ll.Problem.from_keys(printed, "printed").fit(data).version == policy.version


@pytest.mark.parametrize(("chances", "tick"), [((0.0005, 0.004, 0.02), "0.1%"), ((0.2, 0.5, 0.7), "20%")])
def test_small_chances_are_drawn_on_a_scale_that_shows_them(chances, tick):
    bins = [ReliabilityBin(each, each * (each > 0.001), (0, 1.2 * each), 1 / 3) for each in chances]
    assert f">{tick}<" in charts.reliability("chances", bins).svg


@pytest.mark.slow
def test_the_report_has_the_rules_shares_the_segments_that_missed_and_no_claim_over_the_baseline(lending, tmp_path):
    rules = {"cap": {"when": "x0 > 1", "action": "decline"}}
    policy, new = lending.fit(lending.rows(2000), False, rules=rules, baseline="decline"), lending.rows(1000, 1)
    new["shop"] = np.where((new.y == "bad") & (new.index % 4 == 0), "<north>", "rest")
    ll.write_report(policy, tmp_path / "a.html", policy.evaluate(new, by="shop"))
    page = (tmp_path / "a.html").read_text("utf-8")
    assert f'<td>cap</td><td class="n">{(new.x0 > 1).mean():.1%}</td>' in page
    assert re.search("In .*&lt;north&gt;.*, what the model promised lies outside", page)
    assert "Your baseline is not drawn" in page
