"""The models as a scikit-learn classifier."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    _check_sample_weight,
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from leastloss.arrays import Floats, Ints
from leastloss.errors import InputError, quoted
from leastloss.models.catalogue import MODELS, check_installed, reads_text
from leastloss.models.outside import is_classifier
from leastloss.models.recipes import fit_model
from leastloss.models.training import Training, as_counts
from leastloss.policy import entries
from leastloss.policy.deciding import Decisions, decide_rows
from leastloss.policy.notes import Notes
from leastloss.tables.learning import NEVER_CHANGES, Wishes, learn_columns, score_columns
from leastloss.tables.reading import read_table
from leastloss.tables.rows import Rows
from leastloss.tables.schema import Column
from leastloss.tables.table import Table
from leastloss.theory.belief import by_state, distribution, is_named, log
from leastloss.theory.loss import Loss


class BayesClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Calibrated posteriors from numbers, categories, dates and blanks, and the class of least expected loss.

    Parameters
    ----------
    model : str or classifier
        A model's name, or any scikit-learn classifier. For "scores", X has a column of scores per class, in
        the order of `classes_`; the first class's may be left out.
    prior : mapping of class to probability, or sequence in the order of `classes_`, optional
        The real rates of the classes. By default, those of the training rows.
    loss : mapping or Loss, optional
        `loss[predicted][true]`, by name so that it cannot be transposed. By default each error costs 1.
    calibrate : bool
        Whether to calibrate on held-out rows.

    Attributes
    ----------
    classes_, prior_ : arrays
    left_out_ : dict
        For each column that gives no evidence, the reason.
    """

    def __init__(self, model: Any = "scorecard", prior: Any = None, loss: Any = None, calibrate: bool = True) -> None:
        self.model = model
        self.prior = prior
        self.loss = loss
        self.calibrate = calibrate

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from rows `X` of classes `y`. A weight of 3 means three such rows."""
        model = self.model if is_classifier(self.model) else entries.choice(self.model, MODELS, "model", "a model")
        check_installed(model)
        y = validate_data(self, y=y)
        check_classification_targets(y)
        table = self._table(X, reset=True)
        check_consistent_length(range(len(table)), y)
        weights = _check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
        kept = np.flatnonzero(weights)
        table, weights = table if len(kept) == len(table) else table.take(kept), as_counts(weights[kept])
        self.classes_, states = np.unique(column_or_1d(y)[kept], return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y holds only one class with any weight. Add rows of the others.")
        self.prior_, self._losses = (self._prior(np.bincount(states, weights) / weights.sum()), self._loss_table())
        columns, self.left_out_ = self._evidence_columns(model, table, states, weights)
        for name, reason in self.left_out_.items():
            if reason != NEVER_CHANGES:
                warnings.warn(f"Column {quoted(name)} {reason}, so it is left out.", stacklevel=2)
        rows = Training(columns, Rows.read(table, columns), states, len(self.classes_), weights.copy())
        self.model_ = fit_model(model, rows, entries.flag(self.calibrate, "calibrate"))
        return self

    def predict(self, X: Any) -> Any:
        """The class of least expected loss."""
        actions = self._decide(X).actions
        return self.classes_[self._losses[0][actions]]

    def predict_proba(self, X: Any) -> Floats:
        """The posterior, as rows by `classes_`."""
        return self._decide(X).posterior.T

    def predict_log_proba(self, X: Any) -> Floats:
        return log(self.predict_proba(X))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _decide(self, X: Any) -> Decisions:
        check_is_fitted(self)
        table = self._table(X, reset=False)
        notes = Notes(len(table))
        decided = decide_rows(table, self.model_.columns, self.model_, self.prior_, self._losses[1], notes)
        if notes.stopped.any():
            row, reason = notes.first_stop
            raise InputError(f"{table.place(row)}: {reason}. Correct the cell, or make it NaN.")
        return decided

    def _evidence_columns(
        self, model: Any, table: Table, states: Ints, weights: Floats
    ) -> tuple[tuple[Column, ...], dict[str, str]]:
        if model != "scores":
            wishes = Wishes({}, reads_text(model), as_given=not isinstance(model, str))
            return learn_columns(table, table.names, wishes, states, weights)
        if (first := len(self.classes_) - len(table.names)) not in (0, 1):
            raise InputError(
                f"X has {len(table.names)} columns. Give a score for each of the {len(self.classes_)} classes."
            )
        return score_columns(table, {name: first + j for j, name in enumerate(table.names)}, weights), {}

    def _table(self, X: Any, reset: bool) -> Table:
        """Columns go by name in frames, and by position wherever either side has no names."""
        if not hasattr(X, "columns"):
            if np.asarray(X).ndim == 1 and all(isinstance(text, str) for text in X):
                X = np.array(X, object)[:, None]  # texts, as a vectoriser takes them
            # NumPy would turn a list of mixed rows into text, NaN included.
            mixed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U"
            X = check_array(X, dtype=object if mixed else None, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        table = read_table(X)
        if reset:
            self._names = table.names
        return table if table.names == self._names else table.renamed(self._names)

    def _prior(self, own: Floats) -> Floats:
        prior = self.prior
        if prior is None:
            return own
        if is_named(prior):
            prior = by_state(prior, self.classes_.tolist(), "prior")
        if np.shape(prior) != own.shape:
            raise InputError(f"prior is {quoted(prior)}. Give a probability for each of the {len(own)} classes.")
        return distribution(dict(enumerate(prior)), "prior")

    def _loss_table(self) -> tuple[Any, Floats]:
        """Each action's class, and the losses, with the actions as listed so that ties go to the first."""
        classes = self.classes_.tolist()
        if self.loss is None:
            return np.arange(len(classes)), 1 - np.eye(len(classes))[:, :, None]
        loss = self.loss if isinstance(self.loss, Loss) else Loss(self.loss)
        places = by_state({action: place for place, action in enumerate(loss.actions)}, classes, "loss")
        return np.argsort(places), loss.table(classes)[:, :, None].copy()
