"""How fast does uncalibrated `naive` fit and decide dense rows, beside GaussianNB?

Deciding is also set beside GaussianNB in ONNX Runtime, which is given float32 cells ready made, and beside one
threaded read of the array. All must give much the same posteriors.
"""

from concurrent.futures import ThreadPoolExecutor

import harness
import numpy as np
import onnxruntime
from simulated import DENSE_ROWS, dense
from skl2onnx import to_onnx
from sklearn.naive_bayes import GaussianNB

import leastloss as ll


def in_onnx(peer, singles):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = harness.THREADS
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")  # or it would slow the next in turn
    graph = to_onnx(peer, singles[:1], options={"zipmap": False}).SerializeToString()
    session = onnxruntime.InferenceSession(graph, settings, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, {"X": singles})[1]


def read(cells):
    with ThreadPoolExecutor(harness.THREADS) as pool:
        return max(pool.map(np.max, np.array_split(cells, harness.THREADS)))


def main(options):
    cells, states = dense(DENSE_ROWS * options.scale)
    ours, peer = harness.in_turn(
        {"fit": lambda: ll.BayesClassifier("naive", calibrate=False).fit(cells, states)},
        {"GaussianNB": lambda: GaussianNB().fit(cells, states)},
        options.repeats,
    )
    harness.faster(ours, peer, 12)
    decided, plain, onnx, reading = harness.in_turn(
        {"predict_proba": lambda: ours.answer.predict_proba(cells)},
        {
            "GaussianNB": lambda: peer.answer.predict_proba(cells),
            "GaussianNB in ONNX Runtime": in_onnx(peer.answer, cells.astype(np.float32)),
            "one read of the array": lambda: read(cells),
        },
        options.repeats,
    )
    harness.faster(decided, plain, 10)
    harness.faster(decided, onnx, 3)
    harness.within(decided, reading, 6)
    for each in (plain, onnx):
        gap = np.abs(decided.answer - each.answer).max()
        # A predictive density differs from the plugged-in one by a share of the order of 1 / rows.
        harness.check(gap < 1e-4 + 1000 / len(cells), f"posteriors differ from those of {each.name} by {gap:.2g}")


if __name__ == "__main__":
    main(harness.start(harness.parser(__doc__)))
