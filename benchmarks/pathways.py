"""What does a learned plan lose on new patients, fees included, beside the best fixed set of tests?

Each problem has twelve correlated columns, some skewed and some cut into categories. Four are free, and four tests
reveal two each. The peer buys for everyone the tests whose logistic regression does best in cross-validation.
"""

import itertools

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import leastloss as ll

LOSS = {"wait": {"ill": 3000, "well": 0}, "treat": {"ill": 0, "well": 1000}}
PANELS = {f"test{k}": [f"x{4 + 2 * k}", f"x{5 + 2 * k}"] for k in range(4)}
NEW_ROWS, PRICE_LEVELS = 6000, (0.3, 1, 3)


def simulated(seed, rows):
    """Return some patients' columns, who is ill, and each test's fee."""
    rng = np.random.default_rng(seed)
    loadings, effects = rng.normal(size=(3, 12)) * rng.uniform(0.2, 0.8), np.abs(rng.normal(0, 0.9, 12))
    effects, kinds = effects * (rng.random(12) < 0.75), rng.choice(3, 12, p=[0.4, 0.2, 0.4])
    fees, ill = dict(zip(PANELS, rng.choice([10, 30, 60, 100], 4).tolist(), strict=True)), rng.uniform(0.2, 0.5)
    ill = rng.random(rows) < ill
    cells = rng.normal(size=(rows, 3)) @ loadings + rng.normal(size=(rows, 12)) + np.outer(ill, effects)
    forms = (lambda x: x, lambda x: np.exp(x / 2), lambda x: np.take(list("abc"), np.digitize(x, [0, 1])))
    return pd.DataFrame({f"x{j}": forms[kinds[j]](cells[:, j]) for j in range(12)}), ill, fees


def fixed_sets(cells, ill, rows):
    """Return each set of tests, with its loss before fees in cross-validation on the first rows and on the rest."""
    model, found = make_pipeline(StandardScaler(), LogisticRegression()), {}
    for size in range(len(PANELS) + 1):
        for bought in itertools.combinations(PANELS, size):
            hidden = [column for name in PANELS if name not in bought for column in PANELS[name]]
            known = pd.get_dummies(cells.drop(columns=hidden)).to_numpy(float)
            inner = cross_val_predict(model, known[:rows], ill[:rows], cv=4, method="predict_proba")
            outer = model.fit(known[:rows], ill[:rows]).predict_proba(known[rows:])
            losses = np.where(np.vstack([inner, outer])[:, 1] > 0.25, 1000 * ~ill, 3000 * ill)
            found[bought] = losses[:rows].mean(), losses[rows:].mean()
    return found


def ratios(seed, rows):
    """Yield the plan's loss over the peer's at each level of prices."""
    cells, ill, fees = simulated(seed, rows + NEW_ROWS)
    labelled, peers = cells.assign(state=np.where(ill, "ill", "well")), fixed_sets(cells, ill, rows)
    for level in PRICE_LEVELS:
        tests = {name: {"reveals": columns, "cost": level * fees[name]} for name, columns in PANELS.items()}
        policy = ll.Problem("state", loss=LOSS, tests=tests).fit(labelled[:rows], evaluate=False)
        totals = [np.add(losses, level * sum(map(fees.get, bought))).tolist() for bought, losses in peers.items()]
        yield policy.evaluate(labelled[rows:]).loss / min(totals)[1]


if __name__ == "__main__":
    for rows, seeds in ((240, range(100, 110)), (2000, range(110, 115))):
        found = [ratio for seed in seeds for ratio in ratios(seed, rows)]
        print(
            f"{rows:,} training rows: {np.exp(np.log(found).mean()):.3f} of the peer's loss; the worst {max(found):.3f}"
        )
