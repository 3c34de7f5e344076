"""A belief about a number for each of some rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from leastloss.jit import threads
from leastloss.models.quantity.residuals import NODES, find_nodes, level_of, node_of, quadrature, read_quantiles
from leastloss.models.quantity.support import Support
from leastloss.models.quantity.transform import PowerTransform
from leastloss.utils import Flags, Floats, Ints

_ROWS_AT_ONCE, _FINE_NODES = 256, 4 * NODES - 3


@dataclass(frozen=True, eq=False)
class QuantityBeliefs:
    """Each row's distribution: a chance for each heap, and the rest spread over the other values.

    Outside the heaps, the transformed state is centre + scale × residual, snapped to the support.
    """

    support: Support
    transform: PowerTransform
    shapes: Floats
    """Tables of a residual's quantiles: (n_tables, NODES)."""
    places: Floats
    """Where each row's own table lies among those: (n_rows,), as are the centres and the scales."""
    centres: Floats
    scales: Floats
    chances: Floats
    """The chance of each heap, and then of all other values: (n_heaps + 1, n_rows)."""

    def __len__(self) -> int:
        return len(self.centres)

    def take(self, rows: Ints | Flags | slice) -> Self:
        """Return the beliefs of these rows, in this order."""
        places, centres, scales = (np.ascontiguousarray(x[rows]) for x in (self.places, self.centres, self.scales))
        return replace(self, places=places, centres=centres, scales=scales, chances=self.chances[:, rows])

    def mean(self) -> Floats:
        """Return each row's mean: (n_rows,)."""
        nodes, weights = quadrature(NODES)
        others = np.empty(len(self))
        for rows in threads.slices(len(self), _ROWS_AT_ONCE):
            values = self.take(rows)._other_values(nodes[:, None])
            middle = values[NODES // 2]  # measured from here, a constant comes out exactly
            others[rows] = middle + (weights[:, None] * (values - middle)).sum(axis=0)
        return np.asarray(others + (self.chances[:-1] * (self.support.heaps[:, None] - others)).sum(axis=0))

    def quantiles(self, levels: ArrayLike) -> Floats:
        """Return the least value x with P(state ≤ x) ≥ level: (n_levels, n_rows).

        `levels` lie between 0 and 1, and are (n_levels,), or (n_levels, n_rows) to differ by row.
        """
        levels = np.asarray(levels, float)
        levels = levels if levels.ndim == 2 else levels.reshape(-1, 1)
        if not len(self.support.heaps):
            return self._other_values(node_of(levels))
        below = [self.cdf(heap, inclusive=False) for heap in self.support.heaps]
        passed = sum(chance * (levels > each) for chance, each in zip(self.chances, below, strict=False))
        values = self._other_values(node_of((levels - passed) / np.maximum(self.chances[-1], 1e-300)))
        for heap, chance, each in zip(self.support.heaps, self.chances, below, strict=False):
            values[(levels > each) & (levels <= each + chance)] = heap
        return values

    def cdf(self, values: ArrayLike, inclusive: bool = True) -> Floats:
        """Return P(state ≤ value), or P(state < value) if not `inclusive`.

        `values` broadcast against the rows, which run along the last axis: one value, (n_rows,), or (n, n_rows or 1).
        """
        values = np.asarray(values, float)
        edges = self.support.edge(values, inclusive)
        others = np.where(np.isnan(values), np.nan, edges > 0) * np.ones(len(self))
        if np.isfinite(edges).any() and len(self):
            residuals = ((self.transform.forward(edges) - self.centres) / self.scales).reshape(-1, len(self))
            find_nodes(self.shapes, self.places, np.ascontiguousarray(residuals), nodes := np.empty(residuals.shape))
            others = np.where(np.isfinite(edges) & ~np.isnan(values), level_of(nodes).reshape(others.shape), others)
        total = others * self.chances[-1]
        for heap, chance in zip(self.support.heaps, self.chances, strict=False):
            total += chance * (heap <= values if inclusive else heap < values)
        return np.asarray(np.minimum(total, 1))

    def outcomes(self, count: int = NODES) -> tuple[Floats, Floats]:
        """Return values and their chances, both (n_heaps + count, n_rows), over which to sum any loss.

        The heaps come first, and are exact. The others are rising quantiles that reach 1 in 20,000 in each tail, and
        none has a chance above 1.5 / `count`. For a loss that jumps, the error is at most half of that times the jump.
        """
        nodes, weights = quadrature(count)
        heaps = np.repeat(self.support.heaps[:, None], len(self), axis=1)
        chances = np.vstack([self.chances[:-1], weights[:, None] * self.chances[-1]])
        return np.vstack([heaps, self._other_values(nodes[:, None])]), chances

    def fine_outcomes(self) -> tuple[Floats, Floats]:
        """Return `outcomes` four times as close. If that can list a row's every value, each has its exact chance."""
        support = self.support
        if not (support.step or len(support.listed)):
            return self.outcomes(_FINE_NODES)
        lows, highs = self._other_values(np.array([[0.0], [NODES - 1]]))
        is_wide = np.zeros(len(self), bool)
        if len(support.listed):
            values = np.clip(support.listed[:, None], lows, highs)
        else:
            is_wide = (steps := (highs - lows) / support.step) >= _FINE_NODES
            count = _FINE_NODES if is_wide.any() else int(np.nanmax(steps, initial=0)) + 1
            values = np.minimum(lows + support.step * np.arange(count)[:, None], highs)
        others = replace(self, support=replace(support, heaps=np.empty(0)), chances=np.ones((1, len(self))))
        shares = np.diff(np.where(values < highs, others.cdf(values), 1), axis=0, prepend=0)
        heaps = np.repeat(support.heaps[:, None], len(self), axis=1)
        values, chances = np.vstack([heaps, values]), np.vstack([self.chances[:-1], shares * self.chances[-1]])
        if is_wide.any():
            values[:, is_wide], chances[:, is_wide] = self.take(is_wide).outcomes(_FINE_NODES)
        return values, chances

    def transformed(self, nodes: Floats) -> Floats:
        """Return the transformed state outside the heaps, (n, n_rows), at `nodes` of shape (n, n_rows or 1)."""
        out = np.empty((len(nodes), len(self)))
        read_quantiles(self.shapes, self.places, self.centres, self.scales, np.ascontiguousarray(nodes), out)
        return out

    def _other_values(self, nodes: Floats) -> Floats:
        return self.support.snap(self.transform.inverse(self.transformed(nodes)))
