"""A fitted scorecard."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from leastloss import threads
from leastloss.arrays import Flags, Floats
from leastloss.models.calibration import LEAST_LEARNED_LOG_ODDS, log_shares
from leastloss.models.scorecard import kernels
from leastloss.models.scorecard.shape import Shape
from leastloss.models.scorecard.unknowns import Unknowns
from leastloss.models.training import Training

_ROWS_FOR_UNKNOWNS = 30_000


@dataclass(frozen=True, eq=False)
class Scorecard:
    """evidence(row) = Σ tables, each read at the row's cells.

    Calibration is part of the tables. There is no intercept, and neutral entries are 0, so a row of only
    neutral entries gives the prior.
    """

    name: ClassVar[str] = "scorecard"
    least_log_odds: ClassVar[float] = LEAST_LEARNED_LOG_ODDS

    shape: Shape
    tables: tuple[Floats, ...]
    """Entries by states, in the order of the shape."""
    state_count: int
    unknowns: Unknowns | None = None
    """None only where there are no columns."""

    @classmethod
    def fit(cls, rows: Training, calibrate: bool) -> Self:
        from leastloss.models.scorecard.tuning import fit_tables  # deciding does without SciPy's optimisers

        if not len(rows.cells):
            return cls(Shape(()), (), rows.state_count)
        with threads.serial_blas():
            shape, tables = fit_tables(rows, calibrate)
            some = rows.sample(_ROWS_FOR_UNKNOWNS)
            unknowns = Unknowns.fit(shape, tables, some.cells, some.weights, log_shares(rows.counts))
        return cls(shape, tables, rows.state_count, unknowns)

    def evidence(self, cells: Floats) -> Floats:
        return kernels.evidence(self.shape.packed, self._entries, self.shape.layout, cells)

    def partial_evidence(self, cells: Floats, known: Flags) -> Floats:
        if known.all() or self.unknowns is None:
            return self.evidence(cells)
        return self.unknowns.evidence(self.shape, cells, known)

    def check(self, categories: tuple[int, ...], states: int) -> None:
        for axis, count in zip(self.shape.axes, categories, strict=True):
            knots = np.arange(count) if axis.knots is None else axis.knots
            if not (
                (axis.knots is None) == (count > 0)
                and knots.shape == (axis.missing,)
                and axis.coarse.ndim == 1
                and axis.missing > 0
                and np.isfinite(knots).all()
                and (np.diff(knots) > 0).all()
                and ((axis.coarse >= 0) & (axis.coarse < kernels.SIDE)).all()
            ):
                raise ValueError("an axis does not fit its column")
        if not all(0 <= column < len(categories) for pair in self.shape.pairs for column in pair):
            raise ValueError("a pair names no column")
        for table, size in zip(self.tables, np.diff(self.shape.starts), strict=True):
            if table.shape != (size, states) or not np.isfinite(table).all():
                raise ValueError("a table does not fit its axes")
        if states != self.state_count or (self.unknowns and not self.unknowns.fits(self.shape, states)):
            raise ValueError("the model does not fit the states")

    @cached_property
    def _entries(self) -> Floats:
        return self.shape.flatten([table[:, 1:] - table[:, :1] for table in self.tables], self.state_count - 1)
