"""What the classifier and the regressor share: reading X as a table, and the weights of its rows."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.validation import _check_sample_weight, validate_data

from leastloss.datasets.columns import NEVER_CHANGES, ChosenColumns, reading_notes
from leastloss.datasets.labelled import weight_scale
from leastloss.datasets.outline import Outline
from leastloss.datasets.sampling import Dataset
from leastloss.estimator.matrices import as_texts
from leastloss.estimator.remedies import reworded
from leastloss.io.read import read_table
from leastloss.models.external.adapter import LONE_TEXTS
from leastloss.tables import MOST_WEIGHT, Notation, RowNotes, Table
from leastloss.utils import Floats, InputError, key, localised, tr


class TableEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that reads numbers, categories, dates, text and blanks as they are."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _read(self, X: Any, reset: bool) -> Any:
        """Return a frame, an array or a list of texts as a table."""
        if (texts := as_texts(X)) is not None:
            validate_data(self, texts, reset=reset, skip_check_array=True)
            return self._table({LONE_TEXTS: texts[:, 0]}, reset)
        if not hasattr(X, "columns"):
            # NumPy would turn a list of mixed rows into text, NaN included.
            mixed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U"
            X = check_array(X, dtype=object if mixed else None, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return self._table(X, reset)

    def _table(self, X: Any, reset: bool) -> Table:
        """Return X as a table. Columns go by name in frames, and by position wherever either side has no names."""
        table = read_table(X)
        if reset:
            self._names = table.names
            return table
        table = table if table.names == self._names else table.renamed(self._names)
        table = table.with_ambiguous_decimals() if self._decimal_comma else table
        return table.with_notations(self._notations).with_gaps(self._gaps)

    def _weighted(self, rows: Any, y: Any, sample_weight: Any, reset: bool) -> tuple[Any, Any, Floats]:
        """Return the rows that have any weight, as a table or a CSR array, with their y and their scaled weights."""
        check_consistent_length(range(len(rows)) if isinstance(rows, Table) else rows, y)
        weights = _check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
        if sample_weight is not None:
            if weights.max() > MOST_WEIGHT:
                raise InputError(
                    "over_limit", "sample_weight reaches {largest:g}. Give counts of at most {limit:,.0f}."
                ).format(largest=weights.max(), limit=MOST_WEIGHT)
            kept = np.flatnonzero(weights)
            rows, y, weights = rows.take(kept) if isinstance(rows, Table) else rows[kept], y[kept], weights[kept]
        if reset:
            self._scale = 1.0 if sample_weight is None else weight_scale(len(weights), weights.sum())
        return rows, y, weights if self._scale == 1 else weights * self._scale

    def _remember(self, dataset: Dataset, chosen: ChosenColumns) -> None:
        """Keep what it takes to read later rows as these were read."""
        table = dataset.sample.table
        self._gaps, self._scale = chosen.gaps, self._scale * dataset.scale
        self._notations = {key(column.name): Notation() for column in chosen.columns} | dict(table.notations)
        self._decimal_comma = table.has_decimal_comma


def warn_of_columns(
    dataset: Dataset, outline: Outline, chosen: ChosenColumns, left_out: Mapping[str, str], stacklevel: int
) -> None:
    """Warn of each note on the rows and columns, and of each column that varies and yet is left out."""
    for note in (*dataset.notes, *dataset.doubts, *reading_notes(dataset.sample.table, outline, chosen.columns)):
        warnings.warn(localised(reworded(note)), stacklevel=stacklevel)
    for name, reason in left_out.items():
        if reason != NEVER_CHANGES:
            note = tr("Column {name!r} {reason}, so it is left out.", name=name, reason=reason)
            warnings.warn(note, stacklevel=stacklevel)


def refuse_rejected(table: Table, notes: RowNotes) -> None:
    """Refuse the first of the table's rows that has a cell which cannot be used, if any has."""
    if notes.rejected.any():
        row, reason = notes.first_rejection
        raise InputError("bad_cell", "{place}: {reason}. Correct the cell, or make it NaN.").format(
            place=table.place(row), reason=reason
        )
