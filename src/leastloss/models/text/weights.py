"""Weights for tokens, fitted together by penalised conditional likelihood."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from leastloss import threads
from leastloss.arrays import Floats, Ints
from leastloss.models.calibration import log_shares
from leastloss.models.text import kernels
from leastloss.models.text.table import TokenTable, TokenWeights, damping
from leastloss.models.training import Training

_WEIGHT_SD = 3.5
_LEAST_WIDTH = 0.15
_FEWEST_ROWS = 2  # a token of one row would double the work, and the counts know of it already
_HALVES = 2  # a block of rows needs a gradient of its own, as large as the table
_TOLERANCE = 5e-4


class _Column(NamedTuple):
    table: TokenTable
    starts: Ints
    found: Ints
    damping: Floats
    spreads: Floats
    """Each weight's prior standard deviation."""

    def sums(self, weights: Floats, states: int) -> Floats:
        def of_block(block: slice) -> Floats:
            return self.table.sums(self.starts[block.start : block.stop + 1], self.found, weights, states)

        return np.hstack(threads.run(of_block, self._blocks())) * self.damping

    def tally(self, amounts: Floats) -> Floats:
        """The transpose of `sums`."""
        by_row = np.ascontiguousarray((amounts * self.damping).T)

        def of_block(block: slice) -> Floats:
            starts, total = self.starts[block.start : block.stop + 1], np.zeros(len(self.spreads))
            kernels.tally_tokens(starts, self.found, self.table.firsts, self.table.states, total, by_row[block])
            return total

        return sum(threads.run(of_block, self._blocks()), np.zeros(len(self.spreads)))

    def _blocks(self) -> list[slice]:
        return threads.blocks(len(self.damping), max(-(-len(self.damping) // _HALVES), 256))


def fit_token_weights(training: Training) -> TokenWeights:
    states, weights, shares = training.state_count, training.weights, log_shares(training.counts)[:, None]
    columns = [_column(training, text) for text in range(len(training.rows.texts))]
    truth = np.equal.outer(np.arange(states), training.states)
    # The search runs in units where each weight's curvature, prior included, is about 1.
    curvature = 0.1 * (truth + 1 / states) * weights
    spreads = np.concatenate([*(column.spreads for column in columns), np.ones(states)])
    tallies = [*(column.tally(curvature * column.damping) for column in columns), curvature.sum(axis=1)]
    units = (1 + np.concatenate(tallies) * spreads**2) ** -0.5
    ends = np.cumsum([len(column.spreads) for column in columns])

    def objective(point: Floats) -> tuple[float, Floats]:
        u = point * units
        *tables, intercept = np.split(u * spreads, ends)
        log_odds = sum(
            (c.sums(table, states) for c, table in zip(columns, tables, strict=True)), shares + intercept[:, None]
        )
        log_posterior = log_softmax(log_odds, axis=0)
        residuals = (np.exp(log_posterior) - truth) * weights
        gradient = np.concatenate([*(column.tally(residuals) for column in columns), residuals.sum(axis=1)])
        return -(log_posterior * truth).sum(axis=0) @ weights + u @ u / 2, (gradient * spreads + u) * units

    options: Any = {"ftol": _TOLERANCE, "gtol": 1e-12, "maxcor": 5}
    found = minimize(objective, np.zeros(len(units)), jac=True, method="L-BFGS-B", options=options).x
    *tables, intercept = np.split(found * units * spreads, ends)
    return TokenWeights(
        tuple(replace(c.table, values=table) for c, table in zip(columns, tables, strict=True)), intercept
    )


def _column(training: Training, text: int) -> _Column:
    """A token's prior is wider if it is rare, and if its counts differ much between the states."""
    counts, texts = TokenTable.counted(training, text), training.rows.texts[text]
    rows = np.bincount(counts.tokens, counts.values, len(counts.keys))
    kept, states = rows >= _FEWEST_ROWS, training.state_count
    table, rows = counts.only(kept), rows[kept]
    totals = np.bincount(table.states, table.values, states)
    log_ratios = np.log1p(table.values * totals.sum() / totals[table.states])
    mean, square = (np.bincount(table.tokens, log_ratios**power, len(rows)) / states for power in (1, 2))
    rarity = 1 + np.log((training.weights.sum() + 1) / (rows + 1))
    widths = np.sqrt(rarity) * (np.sqrt(np.maximum(square - mean**2, 0)) + _LEAST_WIDTH)
    spreads = _WEIGHT_SD * widths / np.sqrt(np.average(widths**2, weights=rows) if len(rows) else 1)
    if states == 2:  # only the difference matters, and one weight per token is faster
        table = TokenTable(table.keys, np.arange(len(rows) + 1), np.ones(len(rows), np.int64), np.zeros(len(rows)))
        spreads *= np.sqrt(2)
    found = np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)[texts.vocabulary[1]]
    return _Column(table, texts.tokens.starts, found, damping(texts), spreads[table.tokens])
