"""A validator who has only the commands and docs/card.md rebuilds every score and action. Nothing of ours is imported.

To add the home equity loans (HMEQ), which may not be shipped, set LEASTLOSS_TEST_HMEQ to the path of their table.
"""

import csv
import math
import os
import random
import subprocess
import sys
from datetime import date, timedelta
from operator import itemgetter
from pathlib import Path
from runpy import run_path

import pytest

Card, differences = itemgetter("Card", "differences")(run_path(Path(__file__).with_name("card_reader.py")))
pytestmark = pytest.mark.slow
HOME_EQUITY = """
state = "outcome"
[gain]
approve = { good = "0.1 * LOAN - 300", bad = "-0.6 * LOAN" }
decline = 0
"""
SIMULATED = """
state = "상태"
time = "applied"
unknown_if_blank = ["age", "debt"]
[codes]
late = [-9, -8]
[monotone]
debt = "부도"
late = "부도"
[gain]
approve = { "정상" = "0.2 * amount - 30", "부도" = "-0.5 * amount" }
decline = 0
[gain.secure]
"정상" = "0.1 * amount"
"부도" = "CASE WHEN COALESCE(job, '?') = '회사원' THEN -0.1 ELSE -0.2 END * amount"
[rules.arrears]
when = "COALESCE(late, 0) >= 5"
forbid = ["approve"]
"""


def leastloss(*arguments):
    done = subprocess.run([sys.executable, "-m", "leastloss", *map(str, arguments)], capture_output=True, check=False)
    assert done.returncode in (0, 3), done.stderr.decode()


def loans(count, seed):
    """Loans whose risk has a smooth pair, a conjunction, pairs of categories, codes, blanks and a gap of dates."""
    rng = random.Random(seed)
    for _ in range(count):
        debt, age, income = rng.gauss(0, 1), rng.randint(20, 70), rng.lognormvariate(8, 0.5)
        late, job = (
            rng.choice([-9, -8, 0, 0, 0, 1, 2, 3, 5]),
            rng.choice(["회사원", "=SUM(A1)", "'quoted", "-1", "a, b"]),
        )
        home, shop, days = rng.randrange(30), rng.randrange(30), rng.randint(0, 2000)
        shop = home if rng.random() < 0.4 else shop
        applied, has_income = date(2024, 1, 1) + timedelta(rng.randrange(600)), rng.random() > 0.1
        log_odds = -4.2 + 0.7 * debt + (1 if late == -9 else 0.25 * max(late, 0)) + (not has_income) - days / 2000
        log_odds += 2 * math.log(income / 3000) * (age - 45) / 15 + 2 * (home != shop)
        log_odds += 5 * (job == "회사원" and debt > -0.5 and age < 55 and days > 700)
        yield {
            "debt": round(debt, 3) if rng.random() > 0.05 else "",
            "age": age if rng.random() > 0.05 else "",
            "income": round(income) if has_income else "",
            "late": late,
            "job": job,
            "home": f"town {home}",
            "shop": f"town {shop}",
            "joined": applied - timedelta(days),
            "applied": applied,
            "amount": rng.randint(1, 50) * 100,
            "상태": "부도" if rng.random() < 1 / (1 + math.exp(-log_odds)) else "정상",
        }


def odd_loans(count):
    """New loans, of which many have blanks, new categories and numbers beyond those of training."""
    rng, odd = random.Random(2), {"debt": [-9, 9], "age": [18, 90], "income": [1, 10**5], "late": [7, -8.5]}
    for row in loans(count, 1):
        for name in ("debt", "age", "income", "late", "job", "home", "shop", "joined", "amount"):
            if rng.random() < 0.06:
                row[name] = rng.choice(
                    ["", *(["new"] if isinstance(row[name], str) and name not in odd else odd.get(name, []))]
                )
        yield row
    yield dict.fromkeys(row, "") | {"amount": 1000}
    yield row | {"home": "new", "shop": "new"}


def write(path, rows):
    rows = list(rows)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def rebuilt(folder, problem, training, cases, *scale):
    (folder / "problem.toml").write_text(problem, "utf-8")
    policy, card, decisions = (folder / name for name in ("a.policy", "card.csv", "decisions.csv"))
    leastloss("fit", folder / "problem.toml", training, "-o", policy)
    leastloss("export", policy, "--card", card, *scale)
    leastloss("decide", policy, cases, "--score", "-o", decisions, *scale)
    rows, worst, wrong = differences(card, cases, decisions)
    sys.stdout.write(f"{rows} rows: the greatest error is {worst:.2g} points, and {len(wrong)} actions differ.\n")
    assert worst < 1e-6
    assert wrong == []
    return Card(card)


@pytest.mark.parametrize("table", ["simulated", *filter(None, [os.environ.get("LEASTLOSS_TEST_HMEQ")])])
def test_the_card_alone_gives_every_score_and_action(table, tmp_path):
    if table != "simulated":
        assert rebuilt(tmp_path, HOME_EQUITY, Path(table), Path(table)).lines["pair"]
        return
    training, cases = write(tmp_path / "loans.csv", loans(4000, 0)), write(tmp_path / "new.csv", odd_loans(600))
    card = rebuilt(tmp_path, SIMULATED, training, cases, "--points", 500, "--odds", 20, "--pdo", 40)
    assert [kind for kind in ("pair", "conjunction", "category pair", "code", "curve") if not card.lines[kind]] == []
    assert any(line["column"] for line in card.lines["column"]), "a gap between dates"
    assert any(line["value"] for line in card.lines["blank"]), "a stand-in"
