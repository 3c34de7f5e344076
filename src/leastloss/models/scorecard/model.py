"""A fitted scorecard."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from leastloss.jit.simd import widened
from leastloss.models.base import Part, Terms
from leastloss.models.scorecard import kernels
from leastloss.models.scorecard.layout import Axis, TableLayout
from leastloss.models.scorecard.marginalise import Marginaliser
from leastloss.models.scorecard.shapley import ColumnEvidence
from leastloss.models.scorecard.uncertainty import Uncertainty
from leastloss.tables import UNSEEN, Column, Features
from leastloss.utils import Flags, Floats, patterns


@dataclass(frozen=True, eq=False)
class Scorecard(Part):
    """A model whose evidence is the sum of its tables, each read at the row's cells.

    Calibration is part of the tables. There is no intercept, and neutral entries are 0, so a row of only
    neutral entries gives the prior.
    """

    is_calibrated = True

    layout: TableLayout
    tables: tuple[Floats, ...]
    """The tables of evidence, each (n_table_entries, n_states), in the order of the layout."""
    marginaliser: Marginaliser
    uncertainty: Uncertainty | None = None
    """How unsure the tables are, or None if they were saved without that."""
    shares: Floats | None = None
    """The share of the training rows at each entry, (n_entries,), or None if the tables were saved without that."""
    kept: tuple[int, ...] | None = None
    """The columns that have tables, or None if all have. The others were screened out, and give no evidence."""
    stand_ins: dict[int, float] = field(default_factory=dict)
    """The value that each monotone column is read as where it is unknown, by its axis."""

    def evidence(self, features: Features) -> Floats:
        """Return the sum of the tables; or, for a row with an unknown column, that sum averaged over the column."""
        own = self._own(features)
        evidence = self._summed(self.filled(own))
        if self.stand_ins and not own.is_complete and self.nothing_gives_prior:
            evidence[:, self._unknown(own).all(axis=0)] = 0
        return evidence

    def filled(self, features: Features) -> Features:
        """Return the features of the columns that have tables, with its stand-in wherever one of them is unknown."""
        if not self.stand_ins or features.is_complete:
            return features
        cells, known, unknown = features.cells.copy(), features.is_known.copy(), self._unknown(features)
        for j, value in self.stand_ins.items():
            cells[j, unknown[j]], known[j] = value, True
        return Features(cells, (), known[: len(cells)])

    @cached_property
    def nothing_gives_prior(self) -> bool:
        """Whether a row with every column unknown gets the prior. It does unless that lies beyond all the values."""
        ends = ((value, np.asarray(self.layout.axes[j].knots)[[0, -1]]) for j, value in self.stand_ins.items())
        return not (self.stand_ins and all(value in pair for value, pair in ends))

    def _summed(self, features: Features) -> Floats:
        """Return `evidence` for the features of the columns that have tables, in which stand-ins are filled in."""
        cells, evidence = features.cells, np.zeros((self.tables[0].shape[1], len(features)))
        if features.known is not None and not features.known[: len(cells)].all():
            return self.marginaliser.evidence(self.layout, cells, self._known(features))
        evidence[1:] = self.layout.scores(self._entries, cells).T[: len(evidence) - 1]
        if not features.is_complete and len(rows := np.flatnonzero(~(known := self._known(features)).all(axis=0))):
            evidence[:, rows] = self.marginaliser.evidence(self.layout, cells.take(rows, axis=1), known[:, rows])
        return evidence

    @cached_property
    def columns(self) -> list[int]:
        """The model's column that each axis of the layout stands for."""
        return list(self.kept or range(len(self.layout.axes)))

    def _own(self, features: Features) -> Features:
        """Return the features of the columns that have tables."""
        if self.kept is None:
            return features
        known = None if features.known is None else features.known[self.columns]
        return Features(features.cells[self.columns], (), known, features.is_complete)

    @cached_property
    def blank_is_unknown(self) -> Flags:
        """Whether each column's table has learned nothing of blanks, as training had too few: (n_columns,)."""
        return np.array([axis.coarse[axis.missing] == kernels.SIDE - 1 for axis in self.layout.axes], bool)

    @cached_property
    def unseen_is_unknown(self) -> Flags:
        """Whether each column's unseen categories are averaged over, as a cross table has no neutral entry for them."""
        crossed = [j for cross in self.layout.crosses for j in cross.columns]
        return np.isin(np.arange(len(self.layout.axes)), crossed) & ~self._has_no_neutral

    def _unknown(self, features: Features) -> Flags:
        """Return which cells are not given, or are blanks of which nothing was learned: (n_columns, n_rows)."""
        cells = features.cells
        return np.asarray(~features.is_known[: len(cells), None] | (np.isnan(cells) & self.blank_is_unknown[:, None]))

    def _known(self, features: Features) -> Flags:
        """Return which cells are known: (n_columns, n_rows). Neutral entries alone count as nothing known."""
        cells, has_no_neutral = features.cells, self._has_no_neutral[:, None]
        known = ~self._unknown(features)
        if len(crossed := np.flatnonzero(self.unseen_is_unknown)):
            known[crossed] &= cells[crossed] != UNSEEN
        return np.asarray(known & (known & (has_no_neutral | (cells != UNSEEN))).any(axis=0))

    @cached_property
    def _has_no_neutral(self) -> Flags:
        """Whether every value of each column is evidence, as for numbers: (n_columns,)."""
        return np.asarray(self.layout.packed.is_number | list(map(self.unseen_is_evidence, self.columns)))

    @cached_property
    def _axis_of(self) -> dict[int, int]:
        return {column: j for j, column in enumerate(self.columns)}

    def unseen_is_evidence(self, column: int) -> bool:
        return column in self._axis_of and bool(self.tables[self._axis_of[column]][-1].any())

    def variances(self, features: Features, counts: Floats) -> Floats | None:
        if self.uncertainty is None:
            return None
        features, layout = self._own(features), self.layout
        positions, variances = layout.locate(features.cells), np.empty((len(counts), len(features)))
        for pattern, rows in patterns(self._known(features)):
            variances[:, rows] = self.uncertainty.variances(layout, positions.take(rows), layout.readable(pattern))
        return variances

    def terms(self, features: Features) -> Terms:
        """Return each known column's own table, with its Shapley value in each table that it shares."""
        own = self._own(features)
        filled = self.filled(own)
        evidence = self.by_column(filled.cells, self._known(filled))
        if self.stand_ins:  # a stand-in is nothing that the row says
            evidence *= ~self._unknown(own)[:, None]
        by_axis = zip(self.columns, evidence, strict=True)
        return {(j,): each for j, each in by_axis if features.is_known[j]}

    @cached_property
    def by_column(self) -> ColumnEvidence:
        return ColumnEvidence(self.layout, self.tables, self.marginaliser, self.shares)

    def knots(self, column: int) -> Floats | None:
        return self.layout.axes[self._axis_of[column]].knots if column in self._axis_of else None

    def table(self, column: int, features: Features) -> Floats:
        if (j := self._axis_of.get(column)) is None:
            return np.zeros((self.tables[0].shape[1], len(features)))
        return self.layout.read(j, self.tables[j], self.layout.locate(self._own(features).cells))

    def conjunctions(self, columns: Sequence[Column]) -> Iterator[tuple[tuple[str, ...], float, Floats]]:
        if self.shares is None:
            return
        first = len(self.tables) - len(self.layout.crosses)
        tables = zip(self.layout.crosses, self.layout.split(self.shares)[first:], self.tables[first:], strict=True)
        for cross, shares, table in tables:
            conditions = cross.in_words([columns[self.columns[j]] for j in cross.columns])
            yield from (entry for entry in zip(conditions, shares.tolist(), table, strict=True) if entry[1])

    def is_valid(self, columns: Sequence[Column], states: int) -> bool:
        counts = [len(column.categories) for column in columns if column.kind != "text"]
        if self.kept is not None:
            counts = [counts[j] for j in self.kept] if set(self.kept) <= set(range(len(counts))) else []
        return (
            len(counts) == len(self.layout.axes) > 0
            and all(map(Axis.is_valid, self.layout.axes, counts))
            and [axis.codes for axis in self.layout.axes] == [columns[j].codes for j in self.columns]
            and all(j in range(len(counts)) and not counts[j] and np.isfinite(x) for j, x in self.stand_ins.items())
            and all(0 <= column < len(counts) for columns in self.layout.members for column in columns)
            and all(cross.is_valid([counts[j] for j in cross.columns]) for cross in self.layout.crosses)
            and [table.shape for table in self.tables] == [(size, states) for size in np.diff(self.layout.starts)]
            and self.marginaliser.is_valid(self.layout, states)
            and (self.shares is None or len(self.shares) == self.layout.starts[-1])
            and (self.uncertainty is None or self.uncertainty.is_valid(self.layout, states))
        )

    @cached_property
    def _entries(self) -> Floats:
        """All tables as the kernels take them, in log odds against the first state, whose evidence is then 0."""
        entries = np.vstack(self.tables)
        return widened(entries[:, 1:] - entries[:, :1], kernels.PADDING)
