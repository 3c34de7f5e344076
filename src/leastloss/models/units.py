"""Standard units for number columns, so that no prior or floor depends on a column's unit or origin."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from leastloss.arrays import Floats, Ints
from leastloss.models.training import Training

_FARTHEST = 1e6  # standard deviations; further out, squares would lose the means to rounding


@dataclass(frozen=True, eq=False)
class Units:
    columns: Ints
    centres: Floats
    spreads: Floats

    @classmethod
    def of(cls, rows: Training, columns: list[int]) -> Self:
        """A column that these rows leave constant is left out: it can give no evidence."""
        found = []
        for j in columns:
            present = ~np.isnan(rows.cells[j])
            values, weights = rows.cells[j][present], rows.weights[present]
            if len(values) and (width := np.ptp(values)) > 0:
                unit = (values - values[0]) / width  # squares of these cannot overflow
                mean = np.average(unit, weights=weights)
                found.append(
                    (j, values[0] + mean * width, np.sqrt(np.average((unit - mean) ** 2, weights=weights)) * width)
                )
        places, centres, spreads = np.array(found).reshape(-1, 3).T
        return cls(places.astype(np.int64), centres.copy(), spreads.copy())

    def __call__(self, cells: Floats) -> Floats:
        """These columns by rows."""
        with np.errstate(over="ignore"):
            standard = (cells[self.columns] - self.centres[:, None]) / self.spreads[:, None]
        return np.clip(standard, -_FARTHEST, _FARTHEST, out=standard)

    def fits(self, columns: int) -> bool:
        return (
            self.columns.dtype.kind == "i"
            and self.columns.shape == self.centres.shape == self.spreads.shape == (self.columns.size,)
            and bool(((self.columns >= 0) & (self.columns < columns) & (self.spreads > 0)).all())
        )
