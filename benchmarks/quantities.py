"""What do beliefs about a number cost as decisions, and how fast are they, beside a LightGBM model for each loss?

Each set is scored on held-out rows under four losses: too little costs 9, 1 or 1/9 times as much as too much, and
squared error. A loss's figure is a share of the best constant action's, and a set's is the mean of the four. The
share in brackets is of the states from the 0.1 to the 0.9 quantile, which should be 80%, or more where states tie.
Without a folder, only the quantiles of a million simulated rows are timed.
"""

import warnings
from functools import partial
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from league import folds, load
from lightgbm import LGBMRegressor
from peers import CATEGORIES
from simulated import loans

import leastloss as ll

SETS = {
    "restaurant_steaks.csv": "steak",
    "bakery_demand.csv.gz": "demand",
    "concrete.csv": "compressive_strength",
    "ames_houses.csv.gz": "Sale_Price",
    "doctor_visits.csv": "visits",
    "wages.csv.gz": "wage",
    "diamonds.csv.gz": "price",
    "diabetes_progression.csv": "progression",
}
LEVELS = np.array([0.1, 0.5, 0.9])
MOST_LOSS = {"scorecard": 0.490, "best": 0.475}
FITTED_ROWS, TIMED_ROWS = 20_000, 1_000_000


class LightGBM:
    """A model for the mean, and one for each of the levels."""

    def fit(self, frame, values):
        self.types = {name: pd.CategoricalDtype(frame[name].dropna().unique().tolist()) for name in CATEGORIES(frame)}
        goals = [{}, *({"objective": "quantile", "alpha": level} for level in LEVELS)]
        make = partial(LGBMRegressor, verbose=-1, n_jobs=harness.THREADS)
        self.models = [make(**goal).fit(frame.astype(self.types), values) for goal in goals]
        return self

    def predict(self, frame):
        return self.models[0].predict(frame.astype(self.types))

    def predict_quantiles(self, frame, _):
        frame = frame.astype(self.types)
        return np.column_stack([model.predict(frame) for model in self.models[1:]])


ENTRANTS = {"scorecard": ll.BayesRegressor, "best": partial(ll.BayesRegressor, "best"), "LightGBM": LightGBM}


def pinball(truth, quantiles):
    short = truth[:, None] - quantiles
    return np.maximum(LEVELS * short, (LEVELS - 1) * short).mean(axis=0)


def score(make, frame, values, tests):
    """The relative loss, the share covered, and the seconds of fitting."""
    means, quantiles, seconds = np.zeros(len(frame)), np.zeros((len(frame), len(LEVELS))), 0
    for test in tests:
        taken, model = harness.timed(partial(make().fit, frame[~test].reset_index(drop=True), values[~test]))
        rows, seconds = frame[test].reset_index(drop=True), seconds + taken
        means[test], quantiles[test] = model.predict(rows), model.predict_quantiles(rows, LEVELS)
    truth, means, quantiles = (each[np.any(tests, axis=0)] for each in (values, means, quantiles))
    linear = pinball(truth, quantiles) / pinball(truth, np.quantile(truth, LEVELS))
    covered = np.mean((quantiles[:, 0] <= truth) & (truth <= quantiles[:, -1]))
    return np.mean([*linear, np.mean((truth - means) ** 2) / truth.var()]), covered, seconds


def amounts(rows, seed):
    """The simulated loans as a pandas frame, and a skewed amount that is often 0 and on which columns act together."""
    frame, rng = loans(rows, seed).drop("risk").to_pandas(), np.random.default_rng(seed)
    logs = frame.f0 / 2 + np.sin(2 * frame.f1) / 2 + (frame.f2 > 0) * (frame.purpose == "car") * frame.f3
    values = np.exp(logs + np.exp(frame.f4 / 4 - 1) * rng.normal(size=len(frame)))
    values *= frame.f5 + frame.debts / 4 > rng.logistic(size=len(frame))
    return frame.astype(dict.fromkeys(CATEGORIES(frame), "category")), values.to_numpy()


def time_quantiles(options):
    known, (frame, values) = amounts(FITTED_ROWS, 0), amounts(TIMED_ROWS * options.scale, 1)
    models = {f"{name}, quantiles": ENTRANTS[name]().fit(*known) for name in ("scorecard", "LightGBM")}
    calls = ({name: partial(model.predict_quantiles, frame, LEVELS)} for name, model in models.items())
    ours, peer = harness.in_turn(*calls, options.repeats)
    harness.faster(ours, peer, 10)
    ratio = pinball(values, ours.answer).sum() / pinball(values, peer.answer).sum()
    harness.check(ratio < 1.05, f"the quantiles lose {ratio:.2f} times as much as LightGBM's")


def play(options):
    print(f"\n  {'':24}", *(f"{name:>23}" for name in ENTRANTS))
    results = []
    for file, state in SETS.items():
        frame, values = load(options.data / "quantities" / file, state, options.scale, float)
        if "date" in frame:  # as a number of days, which the peer can read
            frame["date"] = (pd.to_datetime(frame["date"]) - pd.Timestamp("2000")).dt.days
        with warnings.catch_warnings(action="ignore"):  # that such a number looks like an id
            results.append([score(make, frame, values, folds(frame)) for make in ENTRANTS.values()])
        cells = (f"{loss:8.4f} ({covered:3.0%}) {seconds:5.1f} s" for loss, covered, seconds in results[-1])
        print(f"  {file.split('.')[0]:24}", *cells, flush=True)
    losses, seconds = np.mean(results, axis=0)[:, 0], np.sum(results, axis=0)[:, 2]
    for name, loss in zip(ENTRANTS, losses, strict=True):
        verdict = harness.verdict(f"{MOST_LOSS[name]} or less", loss <= MOST_LOSS[name]) if name in MOST_LOSS else ""
        print(f"  {name} loses {loss:.4f}  {verdict}".rstrip())
    ours, _, peer = (harness.Timed(f"{name}, every fit", s, None) for name, s in zip(ENTRANTS, seconds, strict=True))
    harness.within(ours, peer, 1)


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder that holds the folder of data sets, quantities")
    options = harness.start(parser)
    time_quantiles(options)
    if options.data:
        play(options)
