"""A fitted scorecard."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from leastloss.arrays import Floats
from leastloss.models.calibration import LEAST_LEARNED_LOG_ODDS
from leastloss.models.scorecard import kernels
from leastloss.models.scorecard.shape import Shape
from leastloss.models.training import Training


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

    @classmethod
    def fit(cls, rows: Training, calibrate: bool) -> Self:
        from leastloss.models.scorecard.tuning import fit_tables  # deciding does without SciPy's optimisers

        return cls(*fit_tables(rows, calibrate), rows.state_count)

    def evidence(self, cells: Floats) -> Floats:
        return kernels.evidence(self.shape.packed, self._entries, self.shape.layout, cells)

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
        if states != self.state_count:
            raise ValueError("the model does not fit the states")

    @cached_property
    def _entries(self) -> Floats:
        return self.shape.flatten([table[:, 1:] - table[:, :1] for table in self.tables], self.state_count - 1)
