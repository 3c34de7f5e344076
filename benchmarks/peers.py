"""The league's peers, with their defaults, as their users would set them up."""

from importlib.util import find_spec

import numpy as np
from harness import THREADS
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

NUMBERS, CATEGORIES = make_column_selector(dtype_include="number"), make_column_selector(dtype_exclude="number")


def on_numbers(classifier):
    numbers = make_pipeline(SimpleImputer(add_indicator=True, keep_empty_features=True), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((numbers, NUMBERS), (categories, CATEGORIES)), classifier)


def on_text(*steps):
    return make_pipeline(FunctionTransformer(lambda frame: frame["text"].fillna("")), *steps)


def lightgbm():
    from lightgbm import LGBMClassifier

    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    encoding = make_column_transformer((codes, CATEGORIES), remainder="passthrough")
    return make_pipeline(encoding, LGBMClassifier(verbose=-1, n_jobs=THREADS))


def catboost():
    from catboost import CatBoostClassifier

    class WithCategories(CatBoostClassifier):
        def fit(self, frame, states):
            return super().fit(frame, states, cat_features=CATEGORIES(frame))

        def __sklearn_is_fitted__(self):
            return bool(self.is_fitted())

    filling = FunctionTransformer(lambda frame: frame.fillna(dict.fromkeys(CATEGORIES(frame), "?")))
    return make_pipeline(filling, WithCategories(verbose=0, allow_writing_files=False, thread_count=THREADS))


def ebm():
    from interpret.glassbox import ExplainableBoostingClassifier

    return ExplainableBoostingClassifier(outer_bags=2, n_jobs=THREADS)  # the default of 14 takes 7 times as long


def tfidf_logistic():
    """Word and character n-grams, lightly regularised and then calibrated."""
    grams = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4), sublinear_tf=True, min_df=2),
    )
    logistic = LogisticRegression(C=10, max_iter=300)
    return on_text(grams, CalibratedClassifierCV(logistic, method="temperature", cv=3, ensemble=False))


PEERS = {
    "tables": {
        "GaussianNB": lambda: on_numbers(GaussianNB()),
        "logistic": lambda: on_numbers(LogisticRegression(max_iter=2000)),
        "LightGBM": lightgbm,
        "CatBoost": catboost,
        **({"EBM": ebm} if find_spec("interpret") else {}),
    },
    "texts": {
        "MultinomialNB": lambda: on_text(CountVectorizer(), MultinomialNB()),
        "TF-IDF": tfidf_logistic,
    },
}
