import numpy as np
import pandas as pd
import pytest

import leastloss as ll

LOSS = {"approve": {"good": 0, "bad": 3}, "decline": {"good": 1, "bad": 0}}


class Lender:
    """Simulated loans, of which about a fifth go bad, and policies for them. Every number is symmetric."""

    loss = LOSS

    @staticmethod
    def loans(rows, seed, log_odds=0.0):
        rng = np.random.default_rng(seed)
        debt, age, late, noise = rng.normal(size=(4, rows))
        purpose = rng.choice(["car", "home", "여행"], rows)
        chance = 1 / (1 + np.exp(2.2 - log_odds - debt + 0.9 * age - 0.8 * late - 0.6 * (purpose == "여행")))
        columns = {"debt": debt, "age": age, "late": late, "noise": noise, "purpose": purpose}
        return pd.DataFrame(columns | {"risk": np.where(rng.random(rows) < chance, "bad", "good")})

    def at_rate(self, rows, seed, rate):
        """Loans with another rate of bad ones, and the same columns in each state."""
        loans, bad = self.loans(6 * rows, seed), round(rate * rows)
        chosen = pd.concat([loans[loans.risk == "bad"][:bad], loans[loans.risk == "good"][: rows - bad]])
        return chosen.sample(frac=1, random_state=seed)

    @staticmethod
    def months(*parts, size=500):
        rows = pd.concat(parts, ignore_index=True)
        return rows.assign(month=rows.index // size + 1, loan=rows.index + 10**6)

    def fit(self, rows=None, **keys):
        problem = ll.Problem(**{"state": "risk", "loss": LOSS, "model": "gaussian"} | keys)
        return problem.fit(self.loans(4000, 0) if rows is None else rows, evaluate=False)

    @staticmethod
    def alarms(monitoring):
        """Each period's alarms, for the periods that have any."""
        return {p.period: [(a.kind, *a.columns) for a in p.alarms] for p in monitoring.periods if p.alarms}


@pytest.fixture(scope="session")
def lender():
    return Lender()


@pytest.fixture(scope="session")
def watched(lender):
    return lender.fit()
