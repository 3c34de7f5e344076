"""What do each model's posteriors cost once they are turned into decisions, and how long does it take to fit?

Each set is scored on held-out rows under six loss tables: errors priced at prior ** -t for t of 0, 0.5 and 1,
each with and without a reject action. A table's figure is the loss of the Bayes action as a share of the best
constant action's, so 1 is no better than ignoring the data. A set's figure is the mean over the tables, and a
league's is the mean over its sets. Seconds are those of fitting, added over the folds; each fit is made once.

    python benchmarks/league.py DATA --league tables --run scorecard LightGBM --results league.json
    python benchmarks/league.py DATA --run --results league.json --chart league.png
"""

import json
import warnings
import zlib
from functools import partial
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from peers import PEERS

import leastloss as ll

LEAGUES = {
    "tables": {
        "german_credit.csv": "credit_risk",
        "give_me_some_credit.csv.gz": "SeriousDlqin2yrs",
        "taiwan_credit_default.csv.gz": "default_next_month",
        "bank_marketing.csv.gz": "subscribed",
        "adult.csv.gz": "income",
        "pima_diabetes.csv": "diabetes",
        "heart_cleveland.csv": "disease",
        "breast_cancer_wisconsin.csv": "diagnosis",
        "spambase.csv": "label",
        "landsat_satellite.csv": "land_cover",
        "thyroid.csv": "diagnosis",
        "penguins.csv": "species",
    },
    "more_tables": {
        "home_equity.csv": "outcome",
        "lending_club.csv.gz": "Class",
        "vehicle_claims.csv.gz": "claim",
        "caravan.csv.gz": "Purchase",
        "image_segments.csv.gz": "class",
        "splice_junctions.csv.gz": "class",
        "sonar.csv": "class",
        "chess_endgames.csv.gz": "class",
    },
    "texts": {"sms_spam.csv": "label", "nsmc_korean_reviews.csv.gz": "label", "banking77.csv.gz": "intent"},
}
OURS = {"tables": ("scorecard", "best", "mixture", "gaussian", "naive"), "texts": ("scorecard", "naive")}
MOST_LOSS = {
    "tables": {"scorecard": 0.269, "best": 0.263},
    "more_tables": {"scorecard": 0.286, "best": 0.274},
    "texts": {"scorecard": 0.121},
}
FOLDS, ONE_FOLD_FROM_ROWS = 5, 10_000
RAREST_PRICED_PRIOR = 0.01
REJECT_PRICE = 0.4  # of the best constant action's loss
FEWEST_ROWS = 400


def load(path, state, scale=1, dtype=str):
    if not path.is_file():
        raise SystemExit(f"There is no {path}. Give the folder that holds the league's data sets.")
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    if (rows := max(int(scale * len(frame)), FEWEST_ROWS)) < len(frame):
        frame = frame.sample(rows, random_state=0, ignore_index=True)
    return frame.drop(columns=state), frame[state].to_numpy(dtype)


def folds(frame):
    """They follow a row's content, so that repeated rows never straddle a split."""
    fold = np.array([zlib.crc32(repr(row).encode()) % FOLDS for row in frame.to_numpy(object).tolist()])
    return [fold < 2] if len(frame) >= ONE_FOLD_FROM_ROWS else [fold == k for k in range(FOLDS)]


def loss_tables(prior):
    """Each table of actions by states, with the loss of its best constant action other than rejecting."""
    for t in (0, 0.5, 1):
        table = (1 - np.eye(len(prior))) * np.maximum(prior, RAREST_PRICED_PRIOR) ** -t
        constant = (table @ prior).min()
        yield table, constant
        yield np.vstack([table, np.full(len(prior), REJECT_PRICE * constant)]), constant


def relative_loss(posterior, truth):
    tables = loss_tables(np.bincount(truth, minlength=posterior.shape[1]) / len(truth))
    return np.mean([table[(posterior @ table.T).argmin(axis=1), truth].mean() / constant for table, constant in tables])


def score(make, frame, labels, tests):
    states, truth = np.unique(labels, return_inverse=True)
    posterior, seconds = np.zeros((len(frame), len(states))), 0
    for test in tests:
        taken, model = harness.timed(partial(make().fit, frame[~test].reset_index(drop=True), labels[~test]))
        places = np.searchsorted(states, np.asarray(model.classes_, str))
        posterior[np.ix_(test, places)] = model.predict_proba(frame[test].reset_index(drop=True))
        seconds += taken
    tested = np.any(tests, axis=0)
    harness.check(np.allclose(posterior[tested].sum(axis=1), 1, atol=1e-4), "posteriors do not add up to 1")
    return {"loss": relative_loss(posterior[tested], truth[tested]), "seconds": seconds}


def play(league, options):
    """The entrants take turns at each set. Gives each one's name, the set's, and the result."""
    sort = league.removeprefix("more_")
    every = {name: partial(ll.BayesClassifier, name) for name in OURS[sort]} | PEERS[sort]
    entrants = {name: make for name, make in every.items() if options.run is None or name in options.run}
    files = [file for file in LEAGUES[league] if entrants and file.startswith(tuple(options.sets))]
    for file in files[-1:]:
        frame, labels = load(options.data / file, LEAGUES[league][file], scale=0)
        recurs = pd.Series(labels).groupby(labels).transform("size").to_numpy() >= FOLDS
        few = frame[recurs], labels[recurs]
        for make in entrants.values():
            with warnings.catch_warnings(action="ignore"):  # of states that have too few of so few rows
                make().fit(*few).predict_proba(few[0])
    for file in files:
        frame, labels = load(options.data / file, LEAGUES[league][file], options.scale)
        tests = folds(frame)
        for name, make in entrants.items():
            yield name, file.split(".")[0], score(make, frame, labels, tests)


def totals(league, results):
    """The mean loss and the seconds of each entrant that has played every set."""
    return {
        name: (np.mean([each["loss"] for each in own.values()]), sum(each["seconds"] for each in own.values()))
        for name, own in results.items()
        if len(own) == len(LEAGUES[league])
    }


def show(league, results):
    def line(title, cells):
        if any(cells):
            print(f"  {title:24}", *(f"{cell[0]:7.4f} {cell[1]:6.1f} s" if cell else " " * 16 for cell in cells))

    print(f"\n  {league:24}", *(f"{name:>16}" for name in results))
    for title in (file.split(".")[0] for file in LEAGUES[league]):
        line(title, [title in own and (own[title]["loss"], own[title]["seconds"]) for own in results.values()])
    line("in all", list(map(totals(league, results).get, results)))


def show_targets(league, whole):
    for name, most in MOST_LOSS[league].items():
        if name in whole:
            print(f"  {name} loses {whole[name][0]:.4f}  {harness.verdict(f'{most} or less', whole[name][0] <= most)}")
    times = {name: harness.Timed(f"{name}, every fit", seconds, None) for name, (_, seconds) in whole.items()}
    for name, peer, most in (("scorecard", "LightGBM", 2), ("best", "CatBoost", 0.5)):
        if {name, peer} <= set(times):
            harness.within(times[name], times[peer], most)


def main(options):
    results = json.loads(options.results.read_text()) if options.results and options.results.exists() else {}
    for league in options.league:
        for name, title, result in play(league, options):
            results.setdefault(league, {}).setdefault(name, {})[title] = result
            print(f"  {title:24} {name:14} {result['loss']:.4f} {result['seconds']:6.1f} s", flush=True)
            if options.results:
                options.results.write_text(json.dumps(results, indent=1) + "\n")
    whole = {league: totals(league, own) for league, own in results.items()}
    for league, own in results.items():
        show(league, own)
        show_targets(league, whole[league])
    if options.chart:
        from league_chart import draw

        draw({league: own for league, own in whole.items() if own and league in OURS}, OURS["tables"], options.chart)


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    names = [*OURS["tables"], *PEERS["tables"], *PEERS["texts"]]
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--league", nargs="+", choices=LEAGUES, default=list(LEAGUES))
    parser.add_argument("--run", nargs="*", choices=names, help="the models and peers to run; by default all")
    parser.add_argument("--sets", nargs="+", default=[""], metavar="START", help="only the files named so")
    parser.add_argument("--results", type=Path, metavar="JSON", help="add to the results in this file, and show all")
    parser.add_argument("--chart", type=Path, metavar="PNG", help="draw loss against the time to fit")
    options = harness.start(parser)
    if options.results and options.scale != 1:
        parser.error("--results holds figures for whole sets, so it cannot go with --scale")
    main(options)
