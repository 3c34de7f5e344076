"""How fast is `Policy.ask` on one case, beside GaussianNB on one row?

Each turn takes 100 cases of 32 numbers, one at a time, and there are 20 times the usual turns. The action, the
posterior and the expected losses are read, and the posteriors must be those that `decide` gives.
"""

import harness
import numpy as np
from simulated import DENSE_NAMES, DENSE_STATES, dense, dense_posterior
from sklearn.naive_bayes import GaussianNB

import leastloss as ll


def asking(policy, cases):
    return lambda: [(each.action, each.posterior, each.expected_loss) for each in map(policy.ask, cases)]


def main(options):
    (cells, states), (rows, _) = dense(20_000 * options.scale), dense(100, seed=1)
    labelled = dict(zip(DENSE_NAMES, cells.T, strict=True)) | {"state": states}
    policies = [ll.Problem("state", model=model).fit(labelled, evaluate=False) for model in ("scorecard", "naive")]
    cases, peer = [dict(zip(DENSE_NAMES, row, strict=True)) for row in rows.tolist()], GaussianNB().fit(cells, states)
    turns = harness.in_turn(
        {f"ask, {policy.model.name}": asking(policy, cases) for policy in policies},
        {"GaussianNB": lambda: [peer.predict_proba(row) for row in rows[:, None]]},
        20 * options.repeats,
    )
    *ours, theirs = (each._replace(seconds=each.seconds / len(cases)) for each in turns)
    for each, policy in zip(ours, policies, strict=True):
        harness.faster(each, theirs, 3)
        asked = [[posterior[str(state)] for state in range(DENSE_STATES)] for _, posterior, _ in each.answer]
        gap = np.abs(asked - dense_posterior(policy.decide(rows))).max()
        harness.check(gap < 1e-9, f"ask and decide differ by {gap:.2g}")


if __name__ == "__main__":
    main(harness.start(harness.parser(__doc__)))
