"""How fast does `gaussian` fit and decide dense rows, beside QuadraticDiscriminantAnalysis?

Our fit includes its tuning and calibration. Its log loss on fresh rows must be no worse, give or take 0.2%.
"""

import harness
from simulated import DENSE_ROWS, dense, log_loss
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

import leastloss as ll


def main(options):
    cells, states = dense(DENSE_ROWS * options.scale)
    ours, peer = harness.in_turn(
        {"fit": lambda: ll.BayesClassifier("gaussian").fit(cells, states)},
        {"QuadraticDiscriminantAnalysis": lambda: QuadraticDiscriminantAnalysis().fit(cells, states)},
        options.repeats,
    )
    harness.faster(ours, peer, 4)
    cells, states = dense(len(cells), seed=1)
    decided = harness.in_turn(
        {"predict_proba": lambda: ours.answer.predict_proba(cells)},
        {peer.name: lambda: peer.answer.predict_proba(cells)},
        options.repeats,
    )
    harness.faster(*decided, 4)
    loss, theirs = (log_loss(each.answer, states) for each in decided)
    print(f"  Log loss: leastloss {loss:.4f}, {peer.name} {theirs:.4f}")
    harness.check(loss < 1.002 * theirs, "the log loss is greater")


if __name__ == "__main__":
    main(harness.start(harness.parser(__doc__)))
