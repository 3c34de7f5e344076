"""`BayesClassifier`, which fits the models to X and y."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from leastloss.datasets.columns import NEVER_CHANGES, choose_columns, constant_columns
from leastloss.datasets.labelled import LabelledRows
from leastloss.datasets.outline import ColumnOptions, audited, outlined
from leastloss.datasets.sampling import Dataset, sample_size
from leastloss.estimator.base import TableEstimator, refuse_rejected, warn_of_columns
from leastloss.estimator.labels import class_codes, class_names, class_union, is_called_by_a_tool
from leastloss.estimator.matrices import as_csr, dense_blocks
from leastloss.estimator.remedies import rewording_errors
from leastloss.models.external.adapter import LONE_TEXTS
from leastloss.models.external.settings import settings
from leastloss.models.naive.from_statistics import naive_model
from leastloss.models.registry import ModelSpec, classifier_spec, spec_named
from leastloss.models.sparse.model import SparseModel
from leastloss.policy.decide import decide_rows
from leastloss.problem import entries, sections
from leastloss.problem.limits import MOST_STATES
from leastloss.tables import RowNotes, Table
from leastloss.theory.bayes_rule import posteriors
from leastloss.theory.belief import by_state, distribution, is_named, log
from leastloss.theory.loss import Loss
from leastloss.theory.loss_table import LossTable
from leastloss.training.fit_model import Trainer, statistics_suffice
from leastloss.training.row_ledger import outline_of
from leastloss.utils import Floats, InputError, Ints, key


class _Rows(NamedTuple):
    """Labelled rows that all have some weight."""

    X: Any
    """A `Table`, or a CSR array."""
    classes: Any
    truth: Ints
    weights: Floats

    @property
    def labelled(self) -> LabelledRows:
        """The rows of a table. Classes such as "a" and "A" differ, so the states go by number."""
        states = tuple(f"class {index:04}" for index in range(len(self.classes)))
        return LabelledRows(self.X, states, self.truth, self.weights)

    @property
    def counts(self) -> Floats:
        return np.bincount(self.truth, self.weights, len(self.classes)).astype(float)


class BayesClassifier(ClassifierMixin, TableEstimator):  # type: ignore[misc]
    """A scikit-learn classifier that gives calibrated posteriors, and the class of least expected loss.

    It reads numbers, categories, dates, text and blanks as they are, and keeps a sparse matrix sparse.

    Parameters
    ----------
    model : str or classifier
        "scorecard", "naive", "gaussian", "mixture", "best", "scores", or any scikit-learn classifier. For "scores",
        X has a column of scores per class, in the order of `classes_`; the first class's may be left out.
    prior : mapping of class to probability, or sequence in the order of `classes_`, optional
        The real rates of the classes. By default, those of the training rows.
    loss : mapping or Loss, optional
        `loss[predicted][true]`, by name so that it cannot be transposed. By default each error costs 1.
    calibrate : bool
        Whether to calibrate on held-out rows.

    Attributes
    ----------
    classes_, prior_ : arrays of shape (n_classes,)
        The classes in sorted order, and the prior probability of each.
    left_out_ : dict
        For each column that gives no evidence, the reason.

    Examples
    --------
    >>> loans = pd.read_csv("loans.csv")
    >>> X, y = loans.drop(columns="credit_risk"), loans["credit_risk"]
    >>> costs = {"good": {"good": 0, "bad": 5}, "bad": {"good": 1, "bad": 0}}
    >>> ll.BayesClassifier(loss=costs).fit(X, y).predict(X[:2]).tolist()
    ['good', 'bad']
    """

    def __init__(self, model: Any = "scorecard", prior: Any = None, loss: Any = None, calibrate: bool = True) -> None:
        self.model = model
        self.prior = prior
        self.loss = loss
        self.calibrate = calibrate

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from labelled rows, and return the classifier.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (n_rows, n_columns), or list of texts
            The rows.
        y : array of shape (n_rows,)
            The class of each row.
        sample_weight : array of shape (n_rows,), optional
            A weight of 3 means three such rows.

        Examples
        --------
        >>> X, y = pd.DataFrame({"sky": ["grey", "grey", "blue", "blue"]}), ["rain", "rain", "dry", "dry"]
        >>> model = ll.BayesClassifier("naive", calibrate=False).fit(X, y)
        >>> model.classes_.tolist(), model.prior_.tolist()
        (['dry', 'rain'], [0.5, 0.5])
        """
        with rewording_errors():
            rows = self._labelled(X, y, sample_weight, None, reset=True)
            if len(rows.classes) < 2:
                raise InputError("too_little_data", "y holds only one class with any weight. Add rows of the others.")
            return self._fit(rows)

    @available_if(lambda self: spec_named(key(self.model)).incremental)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, and return the classifier. Only the model "naive" has this method.

        New classes count at once, and the calibration stays as the first rows left it.

        Parameters
        ----------
        X, y
            More rows and their classes, as for `fit`.
        classes : array, optional
            Classes to allow for, though no row has them yet. Until one does, each counts as half a row.
        sample_weight : array of shape (n_rows,), optional
            If the first weights average less than 1 they are scaled to average 1, and later ones are scaled alike.

        Examples
        --------
        >>> X, y = pd.DataFrame({"sky": ["grey", "grey", "blue", "blue"]}), ["rain", "rain", "dry", "dry"]
        >>> model = ll.BayesClassifier("naive", calibrate=False).fit(X, y)
        >>> model.partial_fit(pd.DataFrame({"sky": ["white"]}), ["snow"]).classes_.tolist()
        ['dry', 'rain', 'snow']
        """
        with rewording_errors():
            if not self.__sklearn_is_fitted__():
                return self._fit(self._labelled(X, y, sample_weight, classes, reset=True))
            if not spec_named(self.model_.name).incremental:
                raise InputError(
                    "needs_refit", 'This was fitted as {name!r}, not as "naive". Call fit, or clone it.'
                ).format(name=self.model_.name)
            known = self.classes_ if classes is None else class_union(self.classes_, classes)
            return self._add(self._labelled(X, y, sample_weight, known, reset=False))

    def predict(self, X: Any) -> Any:
        """Return each row's class of least expected loss: (n_rows,).

        Parameters
        ----------
        X : frame or array of shape (n_rows, n_columns)
            Rows with the columns that were fitted.

        Examples
        --------
        >>> X, y = pd.DataFrame({"sky": ["grey", "grey", "blue", "blue"]}), ["rain", "rain", "dry", "dry"]
        >>> model = ll.BayesClassifier("naive", calibrate=False).fit(X, y)
        >>> model.predict(pd.DataFrame({"sky": ["blue", "grey"]})).tolist()
        ['dry', 'rain']
        """
        check_is_fitted(self)
        action_classes, losses = self._choice or self._loss_table(self.classes_)
        actions = self._decide(X, losses)[1]
        return self.classes_[action_classes].take(actions)

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's posterior, in the order of `classes_`: (n_rows, n_classes).

        Parameters
        ----------
        X : frame or array of shape (n_rows, n_columns)
            Rows with the columns that were fitted.

        Examples
        --------
        >>> X, y = pd.DataFrame({"sky": ["grey", "grey", "blue", "blue"]}), ["rain", "rain", "dry", "dry"]
        >>> model = ll.BayesClassifier("naive", calibrate=False).fit(X, y)
        >>> model.predict_proba(X[:1]).round(2).tolist()
        [[0.25, 0.75]]
        """
        return self._decide(X, None)[0].T

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of each row's posterior, in the order of `classes_`: (n_rows, n_classes).

        Parameters
        ----------
        X : frame or array of shape (n_rows, n_columns)
            Rows with the columns that were fitted.

        Examples
        --------
        >>> X, y = pd.DataFrame({"sky": ["grey", "grey", "blue", "blue"]}), ["rain", "rain", "dry", "dry"]
        >>> model = ll.BayesClassifier("naive", calibrate=False).fit(X, y)
        >>> model.predict_log_proba(X[:1]).round(2).tolist()
        [[-1.39, -0.29]]
        """
        return log(self.predict_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if classifier_spec(self.model):
            tags.input_tags.sparse = hasattr(self.model, "__sklearn_tags__") and get_tags(self.model).input_tags.sparse
        else:
            tags.input_tags.sparse = spec_named(key(self.model)).reads_text
        return tags

    def _decide(self, X: Any, losses: LossTable | None) -> tuple[Floats, Ints]:
        """Return the rows' posteriors, and their actions if there are `losses`. Refuse a row that cannot be decided."""
        check_is_fitted(self)
        with rewording_errors():
            rows = self._read(X, reset=False)
            if isinstance(model := self.model_, SparseModel):
                posterior = posteriors(model.evidence(rows), log(self.prior_), model.least_log_odds)
                return posterior, losses.choose(posterior).actions if losses else np.empty(0, int)
            if isinstance(rows, Table):
                return self._decide_table(rows, losses)
            decided = [self._decide_table(self._table(block, reset=False), losses) for block in dense_blocks(rows)]
        return np.hstack([each[0] for each in decided]), np.concatenate([each[1] for each in decided])

    def _decide_table(self, table: Table, losses: LossTable | None) -> tuple[Floats, Ints]:
        notes = RowNotes(len(table))
        decided = decide_rows(table, self.model_.columns, self.model_, self.prior_, losses, notes)
        refuse_rejected(table, notes)
        return decided.posterior, decided.actions

    def _labelled(self, X: Any, y: Any, sample_weight: Any, known: Any, reset: bool) -> _Rows:
        """Return the rows that have any weight, and their classes together with the known ones."""
        # An estimator that knows the names of X would warn that they are missing from a check of y alone.
        y, rows = column_or_1d(validate_data(BayesClassifier(), y=y)), self._read(X, reset)
        rows, y, weights = self._weighted(rows, y, sample_weight, reset)
        classes, truth = class_codes(y)
        if known is not None:
            present, classes = classes, class_union(classes, known)
            truth = np.searchsorted(classes, present)[truth]
        if len(classes) > MOST_STATES:
            raise InputError(
                "over_limit", "y has {count:,} classes. Give at most {limit:,}, or put them into bands."
            ).format(count=len(classes), limit=MOST_STATES)
        return _Rows(rows, classes, truth, weights)

    def _fit(self, rows: _Rows) -> Self:
        """Fit the model from scratch, and return the classifier."""
        (spec := sections.model(self.model, "model")).check_installed()
        self._calibrates, classes = entries.flag(self.calibrate, "calibrate"), rows.classes
        self._prior(classes, np.ones(len(classes))), self._choice_among(classes)  # refused before the long work
        weighted = [name for each in settings(self.model, "class_weight") if isinstance(each, dict) for name in each]
        states = class_names(classes, weighted, "class_weight") if weighted else classes.tolist()
        if isinstance(rows.X, Table):
            return self._fit_table(spec, states, rows)
        if not spec.reads_text:
            raise InputError(
                "unsupported", 'The model "{name}" takes no sparse matrix. Use "scorecard" or "naive", or X.toarray().'
            ).format(name=spec.name)
        spec = spec.for_rows(states, ())
        model = SparseModel.fit(spec, self._calibrates, rows.X, rows.truth, len(classes), rows.weights)
        return self._keep(classes, rows.counts, model, {})

    def _fit_table(self, spec: ModelSpec, states: list[Any], rows: _Rows) -> Self:
        data, classes = rows.labelled, rows.classes
        names, needs_sample = data.table.names, not statistics_suffice(spec, self._calibrates, data.counts)
        most = sample_size(data.table, dict.fromkeys(names), spec, True) if needs_sample else np.inf
        if (first := len(classes) - len(names)) not in (0, 1) and spec.reads_scores:
            raise InputError(
                "bad_value", "X has {columns} columns. Give a score for each of the {classes} classes."
            ).format(columns=len(names), classes=len(classes))
        options = ColumnOptions(names, spec.required_kinds(names))
        if spec.reads_scores:
            options = ColumnOptions(names, scores={name: first + j for j, name in enumerate(names)}, fixed=names)
        elif LONE_TEXTS in names and any(settings(self.model, "steps")) and not any(settings(self.model, "categories")):
            options = ColumnOptions(names, {LONE_TEXTS: "text"})
        dataset, outline = outlined(Dataset.from_memory(data, most), options)
        dataset = audited(dataset, outline) if needs_sample else dataset  # counted rows must add up batch by batch
        chosen = choose_columns(dataset, spec, outline)
        self._remember(dataset, chosen)
        warn_of_columns(dataset, outline, chosen, chosen.left_out, stacklevel=5)
        model = Trainer(spec.for_rows(states, names), self._calibrates, dataset, chosen).fit()
        self._statistics = chosen.statistics
        return self._keep(classes, chosen.statistics.counts, model, chosen.left_out)

    def _add(self, rows: _Rows) -> Self:
        """Count more rows into naive Bayes, and return the classifier."""
        classes, places = rows.classes, np.searchsorted(rows.classes, self.classes_)
        if isinstance(self.model_, SparseModel):
            counts = rows.counts + np.bincount(places, self._counts, len(classes))
            model = self.model_.plus(rows.X, rows.truth, len(classes), rows.weights, places)
            return self._keep(classes, counts, model, {})
        if not isinstance(rows.X, Table):
            raise InputError("conflict", "The first rows were dense, and these are sparse. Give them all in one way.")
        data = rows.labelled
        old = replace(self._statistics, states=tuple(data.states[j] for j in places))
        statistics = old + data.statistics(outline_of(old, data.table, {}))
        ensemble = naive_model(statistics, (self.model_, old.states) if self._calibrates else None)
        left_out = {name: reason for name, reason in self.left_out_.items() if reason != NEVER_CHANGES}
        self._keep(classes, statistics.counts, ensemble, left_out | constant_columns(statistics))
        self._statistics = statistics
        return self

    def _keep(self, classes: Any, counts: Floats, model: Any, left_out: dict[str, str]) -> Self:
        """Set the fitted attributes, and return the classifier."""
        self.prior_, self._choice = self._prior(classes, counts), self._choice_among(classes)
        self.classes_, self._counts, self.model_, self.left_out_ = classes, counts, model, left_out
        return self

    def _read(self, X: Any, reset: bool) -> Any:
        """Return X as a CSR array if it is sparse or the model is of such, and else as a table."""
        if sparse.issparse(X) or (not reset and isinstance(self.model_, SparseModel)):
            rows = as_csr(X)
            validate_data(self, X, reset=reset, skip_check_array=True)
            return rows
        return super()._read(X, reset)

    def _prior(self, classes: Any, counts: Floats) -> Floats:
        """Return the given prior, checked, or else the classes' shares of these counts: (n_classes,)."""
        counts = np.where(counts > 0, counts, 0.5)  # as under Jeffreys' prior: a class that is yet to come can come
        prior, shares = self.prior, np.asarray(counts / counts.sum())
        if prior is None:
            return shares
        if is_named(prior):
            prior = by_state(prior, class_names(classes, list(dict(prior)), "prior"), "prior")
        if np.shape(prior) != shares.shape:
            raise InputError(
                "bad_value", "prior is {prior!r}. Give a probability for each of the {count} classes."
            ).format(prior=prior, count=len(shares))
        return distribution(dict(enumerate(prior)), "prior")

    def _choice_among(self, classes: Any) -> tuple[Any, LossTable] | None:
        """Return `_loss_table`, or None if a tool has encoded y in another process, so that the names are lost.

        Such a tool mostly wants only posteriors, which need no losses. So it is `predict` that refuses.
        """
        try:
            return self._loss_table(classes)
        except InputError as error:
            if error.code == "ambiguous" and is_called_by_a_tool():
                return None
            raise

    def _loss_table(self, classes: Any) -> tuple[Any, LossTable]:
        """Return each action's index among the classes, and the losses.

        The actions stay in the order listed, so that ties go to the first.
        """
        if self.loss is None:
            return np.arange(len(classes)), LossTable(1 - np.eye(len(classes))[:, :, None])
        loss = self.loss if isinstance(self.loss, Loss) else Loss(self.loss)
        names = class_names(classes, loss.actions, "loss")
        indices = by_state({action: index for index, action in enumerate(loss.actions)}, names, "loss")
        return np.argsort(indices), LossTable(loss.table(names)[:, :, None].copy())
