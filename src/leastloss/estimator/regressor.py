"""`BayesRegressor`, which fits a belief about a number to X and y."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from leastloss.datasets.outline import ColumnOptions
from leastloss.datasets.quantities import quantities_in_memory
from leastloss.estimator.base import TableEstimator, refuse_rejected, warn_of_columns
from leastloss.estimator.remedies import rewording_errors
from leastloss.models.quantity.beliefs import QuantityBeliefs
from leastloss.models.quantity.reading import map_beliefs
from leastloss.problem import sections
from leastloss.tables import LARGEST_NUMBER, RowNotes
from leastloss.training.fit_quantity import QuantityTrainer, check_gives_quantities
from leastloss.utils import Floats, InputError


class BayesRegressor(RegressorMixin, TableEstimator):  # type: ignore[misc]
    """A scikit-learn regressor that gives each row a calibrated distribution, and so its mean and any quantile.

    It reads numbers, categories, dates, text and blanks as they are. Whole numbers have whole quantiles, and nothing
    is negative unless some y was.

    Parameters
    ----------
    model : str
        "scorecard", "best" or "scores". For "scores", X has one column: another system's forecast of y.

    Attributes
    ----------
    left_out_ : dict
        For each column that gives no evidence, the reason.

    Examples
    --------
    >>> X = pd.DataFrame({"day": ["weekday", "weekend"] * 100})
    >>> loaves = np.random.default_rng(0).poisson([20, 50] * 100)
    >>> model = ll.BayesRegressor().fit(X, loaves)
    >>> model.predict(X[:2]).round(-1).tolist()
    [20.0, 50.0]
    """

    def __init__(self, model: str = "scorecard") -> None:
        self.model = model

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from rows whose y is known, and return the regressor.

        Parameters
        ----------
        X : frame or array of shape (n_rows, n_columns), or list of texts
            The rows.
        y : array of shape (n_rows,)
            The number of each row.
        sample_weight : array of shape (n_rows,), optional
            A weight of 3 means three such rows.

        Examples
        --------
        >>> X = pd.DataFrame({"day": ["weekday", "weekend"] * 100, "shop": "Main Street"})
        >>> ll.BayesRegressor().fit(X, [20, 50, 22, 47] * 50).left_out_
        {'shop': 'is the same in every row'}
        """
        with rewording_errors():
            check_gives_quantities(spec := sections.model(self.model, "model"), "model")
            # An estimator that knows the names of X would warn that they are missing from a check of y alone.
            values = _numbers(column_or_1d(validate_data(BayesRegressor(), y=y)))
            table, values, weights = self._weighted(self._read(X, reset=True), values, sample_weight, reset=True)
            options = ColumnOptions(names := table.names)
            if spec.reads_scores:
                if len(names) != 1:
                    raise InputError("bad_value", "X has {columns} columns. Give only the forecast of y.").format(
                        columns=len(names)
                    )
                options = ColumnOptions(names, scores={names[0]: 0}, fixed=names)
            trainer = QuantityTrainer.of(spec, quantities_in_memory(table, values, weights), options)
            self._remember(trainer.dataset, trainer.chosen)
            self.model_ = trainer.fit()
        self.left_out_ = trainer.left_out(self.model_)
        dataset = trainer.dataset.noting(note) if (note := trainer.sampling_note) else trainer.dataset
        warn_of_columns(dataset, trainer.outline, trainer.chosen, self.left_out_, stacklevel=3)
        return self

    def predict(self, X: Any) -> Floats:
        """Return each row's mean, which is the best guess under squared error: (n_rows,).

        Parameters
        ----------
        X : frame or array of shape (n_rows, n_columns)
            Rows with the columns that were fitted.

        Examples
        --------
        >>> X = pd.DataFrame({"day": ["weekday", "weekend"] * 100})
        >>> ll.BayesRegressor().fit(X, [18, 47, 22, 53] * 50).predict(X[:2]).round(-1).tolist()
        [20.0, 50.0]
        """
        return self._of_beliefs(X, QuantityBeliefs.mean)

    def predict_quantiles(self, X: Any, levels: Any) -> Floats:
        """Return each row's quantiles: (n_rows, n_levels). They never cross.

        Parameters
        ----------
        X : frame or array of shape (n_rows, n_columns)
            Rows with the columns that were fitted.
        levels : sequence of float
            Each is above 0 and below 1. If too little costs 9 times as much as too much, the best action is at 0.9.

        Examples
        --------
        >>> X = pd.DataFrame({"day": ["weekday", "weekend"] * 100})
        >>> ll.BayesRegressor().fit(X, [18, 47, 22, 53] * 50).predict_quantiles(X[:2], [0.2, 0.8]).tolist()
        [[18.0, 22.0], [47.0, 53.0]]
        """
        wanted = np.atleast_1d(levels)
        if wanted.ndim != 1 or wanted.dtype.kind != "f" or not ((wanted > 0) & (wanted < 1)).all():
            raise InputError(
                "bad_value", "levels is {levels!r}. Give a list of numbers above 0 and below 1, such as [0.1, 0.9]."
            ).format(levels=levels)
        return self._of_beliefs(X, lambda beliefs: beliefs.quantiles(wanted).T)

    def _of_beliefs(self, X: Any, summary: Callable[[QuantityBeliefs], Floats]) -> Floats:
        """Return a summary of each row's belief, rows first. Refuse a row that cannot be read."""
        check_is_fitted(self)
        with rewording_errors():
            notes = RowNotes(len(table := self._read(X, reset=False)))
            blocks = map_beliefs(self.model_, table, notes, lambda _, beliefs: summary(beliefs))
            refuse_rejected(table, notes)
        return np.concatenate(blocks)


def _numbers(y: Any) -> Floats:
    """Return y as floats, (n_rows,), and refuse anything but numbers of a usable size."""
    try:
        values = None if y.dtype.kind in "mM" else check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    except (TypeError, ValueError):
        values = None
    if values is None or np.abs(values).max() > LARGEST_NUMBER:
        raise InputError("bad_value", "y must hold finite numbers. Convert it, or for classes use BayesClassifier.")
    return np.asarray(values)
