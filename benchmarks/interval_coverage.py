"""How often does the interval that `fit` prints hold the true loss of the policy that it saves?

Each trial fits on fresh simulated rows: a normal measurement, a useless one and a skewed amount. The true
loss comes from deciding 40,000 further rows of each state.

    python benchmarks/interval_coverage.py [TRIALS]
"""

import sys
from typing import NamedTuple

import numpy as np

import leastloss as ll


class Case(NamedTuple):
    name: str
    rows: int
    rate: float
    prior: float | None
    gap: float
    miss: float
    by_amount: bool = False


CASES = [
    Case("the data's own rates", 300, 0.3, None, 1.5, 5),
    Case("a stated prior", 300, 0.5, 0.05, 1.5, 10),
    Case("few costly misses", 800, 0.03, None, 2.4, 30),
    Case("few costly misses, stated prior", 200, 0.1, 0.02, 2.2, 50),
    Case("losses by a skewed amount", 400, 0.2, None, 1.5, 5, by_amount=True),
]


def draw(rng, rows, rate, gap):
    bad = rng.random(rows) < rate
    x, noise, amount = rng.normal(gap * bad), rng.normal(size=rows), rng.lognormal(size=rows)
    return {"x": x, "noise": noise, "amount": amount, "risk": np.where(bad, "bad", "good")}


def true_loss(policy, case):
    rng, rate = np.random.default_rng(10**6), case.prior or case.rate
    bad, good = draw(rng, 40_000, 1, case.gap), draw(rng, 40_000, 0, case.gap)
    missed = (policy.decide(bad)["action"] == "approve").to_numpy() * (bad["amount"] if case.by_amount else 1)
    return rate * case.miss * missed.mean() + (1 - rate) * (policy.decide(good)["action"] == "decline").mean()


def measure(case, trials):
    miss = f"{case.miss} * amount" if case.by_amount else case.miss
    problem = ll.Problem(
        state="risk",
        ignore=["amount"],
        loss={"approve": {"good": 0, "bad": miss}, "decline": {"good": 1, "bad": 0}},
        prior=case.prior and {"bad": case.prior, "good": 1 - case.prior},
    )
    covered = misses = 0
    for seed in range(trials):
        policy = problem.fit(draw(np.random.default_rng(seed), case.rows, case.rate, case.gap))
        low, high = policy.evaluation.interval
        covered += low <= true_loss(policy, case) <= high
        misses += policy.evaluation.counts["approve"]["bad"]
    print(f"{case.name:32} {case.rows} rows, {misses / trials:4.1f} misses: covered {covered / trials:.1%}")


if __name__ == "__main__":
    for each in CASES:
        measure(each, int(sys.argv[1]) if len(sys.argv) > 1 else 200)
