"""The distribution of held-out residuals, as a table of quantiles for each of a few centres.

A table's nodes are evenly spaced in asinh(logit(level)): about 1% apart in the middle, and out to 1 in 20,000.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from leastloss.jit.threads import kernel
from leastloss.utils import Floats

NODES = 129
_REACH = 3.0
_SPACING = 2 * _REACH / (NODES - 1)
_PRIOR_CASES, _LOCAL_CASES = (
    15,
    400,
)  # from which the residuals outweigh Student's t, and those near a centre all others
_EXTREME_RANK, _TAIL_SPAN = 2.5, 2.5  # the rank from which a tail is extended, and the logits that give its slope
_LEAST_RISE = 1e-9


def node_of(levels: Floats) -> Floats:
    """Return where each level falls among a table's nodes, which count from 0. It may be beyond them."""
    levels = np.clip(levels, 1e-15, 1 - 1e-15)
    return np.asarray((np.arcsinh(np.log(levels / (1 - levels))) + _REACH) / _SPACING)


def level_of(nodes: Floats) -> Floats:
    """Return the level at each place among a table's nodes. This is the inverse of `node_of`."""
    return np.asarray(1 / (1 + np.exp(-np.sinh(np.clip(nodes * _SPACING - _REACH, -7, 7)))))


def quadrature(count: int) -> tuple[Floats, Floats]:
    """Return so many evenly spaced places among a table's nodes, and the chance that each stands for: (count,) each."""
    nodes = np.linspace(0, NODES - 1, count)
    return nodes, np.diff(level_of((nodes[1:] + nodes[:-1]) / 2), prepend=0, append=1)


LEVELS = level_of(np.arange(NODES, dtype=float))


@dataclass(frozen=True, eq=False)
class ResidualShapes:
    """The scale and the shape of the residuals at a few centres. Both are linear between those, and flat beyond."""

    knots: Floats
    """The centres, in rising order: (n_knots,)."""
    log_scales: Floats
    """The log of the residuals' scale at each, before the columns' own effects on it: (n_knots,)."""
    quantiles: Floats
    """The quantiles of a residual over its scale: (n_knots, NODES)."""

    @classmethod
    def fit(
        cls, knots: Floats, log_scales: Floats, centres: Floats, residuals: Floats, weights: Floats, cases: Floats
    ) -> Self:
        """Return the shapes of some scaled residuals, with their centres, weights and cases: (n_rows,) each.

        The shape near a knot is drawn towards that of all rows.
        """
        order, pooled = np.argsort(residuals), predictive_quantiles(residuals, weights, cases.sum())
        residuals, weights, cases = residuals[order], weights[order], cases[order]
        places, shapes = np.interp(centres[order], knots, np.arange(len(knots))), np.tile(pooled, (len(knots), 1))
        for knot, shape in enumerate(shapes):
            nearness = np.maximum(1 - np.abs(places - knot), 0)
            if (local := float(nearness @ cases)) > _PRIOR_CASES:
                near = np.flatnonzero(nearness)
                own = _quantiles(residuals[near], (weights * nearness)[near], local)
                shape += (own - pooled) * local / (local + _LOCAL_CASES)
        return cls(knots, log_scales, rising(shapes))

    def is_valid(self) -> bool:
        """Return whether arrays read from a file make such a table."""
        count = self.knots.size
        return (
            count > 0
            and (self.knots.shape, self.log_scales.shape, self.quantiles.shape) == ((count,), (count,), (count, NODES))
            and bool((np.diff(self.knots) > 0).all() and (np.diff(self.quantiles) >= 0).all())
        )


def predictive_quantiles(values: Floats, weights: Floats, cases: float) -> Floats:
    """Return the quantiles, (NODES,), of one more value, given some that are worth so many cases: (n_rows,).

    The fewer they are, the nearer this is to Student's t, the predictive distribution of a normal sample.
    """
    from scipy.special import stdtrit

    order, count = np.argsort(values), max(float(cases), 2.0)
    own = _quantiles(values[order], weights[order], count)
    usual = values.clip(*np.interp([0.02, 0.98], LEVELS, own)) if count > _PRIOR_CASES else values
    mean = np.average(usual, weights=weights)
    sd = np.sqrt(np.average((usual - mean) ** 2, weights=weights) * (count + 1) / (count - 1))
    trust = max(1 - 2 * _EXTREME_RANK / count, 0) * count / (count + _PRIOR_CASES)
    return np.asarray(trust * own + (1 - trust) * (mean + sd * stdtrit(count - 1, LEVELS)))


def rising(quantiles: Floats) -> Floats:
    """Return tables of quantiles, (n_tables, NODES), made to rise strictly so that they can be inverted."""
    return np.asarray(np.maximum.accumulate(quantiles, axis=1) + _LEAST_RISE * np.linspace(-1, 1, NODES))


def _quantiles(residuals: Floats, weights: Floats, cases: float) -> Floats:
    """Return the quantiles, (NODES,), of sorted residuals that are worth so many cases.

    The i-th of n has the level i / (n + 1). The two at each end say little, and may be slips, so from there on the
    tail is exponential, with the slope that leads up to it.
    """
    shares = ((np.cumsum(weights) - weights / 2) / weights.sum() * cases + 0.5) / (cases + 1)
    logits, wanted = np.log(shares / (1 - shares)), np.log(LEVELS / (1 - LEVELS))
    end = max(np.log(max((cases + 1) / (_EXTREME_RANK + 0.5) - 1, 1)), 0.1)
    span = min(_TAIL_SPAN, end)
    low, inner_low, inner_high, high = np.interp([-end, span - end, end - span, end], logits, residuals)
    beyond = wanted - (inside := wanted.clip(-end, end))
    return np.asarray(
        np.interp(inside, logits, residuals) + beyond * np.where(beyond > 0, high - inner_high, inner_low - low) / span
    )


@kernel
def read_quantiles(tables: Floats, places: Floats, centres: Floats, scales: Floats, nodes: Floats, out: Floats) -> None:
    """Fill `out`, (n_levels, n_rows), with centre + scale × the row's quantile at each of `nodes`.

    `nodes` is (n_levels, n_rows or 1). A row's table lies at its place, (n_rows,), between two of `tables`.
    """
    step = int(nodes.shape[1] > 1)
    for level in range(len(out)):
        for i in range(out.shape[1]):
            node = min(max(int(nodes[level, i * step]), 0), NODES - 2)
            low, high = _at_node(tables, places[i], node), _at_node(tables, places[i], node + 1)
            out[level, i] = centres[i] + scales[i] * (low + (nodes[level, i * step] - node) * (high - low))


@kernel
def find_nodes(tables: Floats, places: Floats, residuals: Floats, out: Floats) -> None:
    """Fill `out` with where each scaled residual falls among the nodes of its row's table. Both are (n, n_rows)."""
    for line in range(len(out)):
        for i in range(out.shape[1]):
            node, half = 0, (NODES - 1) // 2
            while half:
                node += half * (_at_node(tables, places[i], node + half) <= residuals[line, i])
                half //= 2
            low, high = _at_node(tables, places[i], node), _at_node(tables, places[i], node + 1)
            out[line, i] = node + (residuals[line, i] - low) / max(high - low, 1e-200)


@kernel
def _at_node(tables: Floats, place: float, node: int) -> float:
    table = int(place)
    first: float = tables[np.uint64(table), np.uint64(node)]
    second: float = tables[np.uint64(min(table + 1, len(tables) - 1)), np.uint64(node)]
    return first + (place - table) * (second - first)
