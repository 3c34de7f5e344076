"""What the training rows show in each band of a column: its share, its rate and its weight of evidence."""

from typing import NamedTuple, Self

import numpy as np

from leastloss.export.card.lines import CardLine
from leastloss.utils import Floats


class BandFigures(NamedTuple):
    """One column's figures at each entry of its table. All are (n_table_entries,)."""

    rarer: Floats
    safer: Floats
    """The weight of the rows in each state."""
    points: Floats
    """The weighted sum of the rows' points."""
    woe: Floats
    information: Floats
    """Each band's part of the information value."""

    @classmethod
    def of(cls, rarer: Floats, safer: Floats, points: Floats) -> Self:
        """Return the figures that follow from the totals. A band that lacks a state gets half a row more of each."""
        added = 0.5 * ((rarer == 0) | (safer == 0))
        of_rarer, of_safer = ((each + added) / each.sum() for each in (rarer, safer))
        woe = np.log(of_safer / of_rarer) * (rarer + safer > 0)
        return cls(rarer, safer, points, woe, (of_safer - of_rarer) * woe)

    @property
    def rows(self) -> Floats:
        return self.rarer + self.safer

    @property
    def by_chance(self) -> float:
        """The information value to expect of so many bands that tell nothing, as it is then a scaled χ²."""
        return float((np.count_nonzero(self.rows) - 1) * (1 / self.rarer.sum() + 1 / self.safer.sum()))

    def fill(self, line: CardLine, entry: int) -> CardLine:
        """Return a line with the figures of the band at this entry."""
        if not (rows := self.rarer[entry] + self.safer[entry]):
            return line._replace(rows=0.0, share=0.0)
        return line._replace(
            mean_points=self.points[entry] / rows if line.kind == "band" else None,
            rows=rows,
            share=rows / self.rows.sum(),
            rate=self.rarer[entry] / rows,
            woe=self.woe[entry],
        )
