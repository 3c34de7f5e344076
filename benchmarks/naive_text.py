"""How fast does `naive` fit and decide Korean reviews, beside CountVectorizer and MultinomialNB?

The peer has the same tokens: the presence of words, word pairs and runs of 1 to 4 characters. Both are fitted on
30,000 reviews and decide the other 20,000, with no more errors on our side, give or take one row in 100.
"""

from pathlib import Path

import harness
import numpy as np
from league import LEAGUES, load
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union

import leastloss as ll

REVIEWS = "nsmc_korean_reviews.csv.gz"


def peer():
    words = CountVectorizer(token_pattern=r"[^\W_]+", ngram_range=(1, 2), binary=True)
    runs = CountVectorizer(analyzer="char_wb", ngram_range=(1, 4), binary=True)
    return make_pipeline(make_union(words, runs), MultinomialNB(alpha=0.5))


def main(options):
    frame, states = load(options.data / REVIEWS, LEAGUES["texts"][REVIEWS], options.scale)
    seen = np.arange(len(frame)) % 5 >= 2
    old, new, labels = frame[seen].fillna(""), frame[~seen].fillna(""), states[seen]
    textbook, default, theirs = harness.in_turn(
        {
            "fit, uncalibrated": lambda: ll.BayesClassifier("naive", calibrate=False).fit(old, labels),
            "fit": lambda: ll.BayesClassifier("naive").fit(old, labels),
        },
        {"CountVectorizer, MultinomialNB": lambda: peer().fit(old["text"], labels)},
        options.repeats,
    )
    harness.faster(textbook, theirs, 8)
    harness.faster(default, theirs, 8)
    *ours, decided = harness.in_turn(
        {"predict, uncalibrated": lambda: textbook.answer.predict(new), "predict": lambda: default.answer.predict(new)},
        {theirs.name: lambda: theirs.answer.predict(new["text"])},
        options.repeats,
    )
    for each in ours:
        harness.faster(each, decided, 8)
    errors = [np.mean(each.answer != states[~seen]) for each in (*ours, decided)]
    print("  Errors: uncalibrated {:.1%}, calibrated {:.1%}, MultinomialNB {:.1%}".format(*errors))
    harness.check(max(errors[:2]) < errors[2] + 0.01, "there are more errors")


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("data", type=Path, help=f"the folder that holds {REVIEWS}")
    main(harness.start(parser))
