"""A prior under which most columns do nothing, for rows that are few beside their columns.

Each column's effect by itself is drawn from a mixture of normals, of which one has no width. The mixture's shares are
learned from all the columns together. A column's posterior variance under it then sets the width of its priors in the
scorecard. This is empirical Bayes with a spike and slabs.
"""

from typing import NamedTuple

import numpy as np

from leastloss.jit.threads import kernel
from leastloss.models.training_set import TrainingSet
from leastloss.utils import Floats, Ints, log_softmax

_ROWS_PER_COLUMN = 8  # outside the commonest state; with more, the fit itself tells the columns apart
_WIDTHS = np.array([0.0, 2, 4, 8, 16])  # in standard errors
_PRIOR_COUNTS = np.array([4.0, 0.5, 0.5, 0.5, 0.5])  # of columns at each width
_ROUNDS = 100
_FEWEST_KEPT, _LEAST_CHANCE = 100, 0.1
_BINS = 6


class Screening(NamedTuple):
    """The columns that are worth fitting, and the factor by which to widen the priors of each: (n_kept,)."""

    kept: Ints
    factors: Floats


def is_wide(rows: TrainingSet) -> bool:
    """Return whether the rows are few enough beside their columns to be screened."""
    return bool(len(rows.cells) > 2 and _ROWS_PER_COLUMN * len(rows.cells) > rows.minority)


def screen(rows: TrainingSet) -> Screening:
    """Return all the columns; or, of very many, all but those that almost surely do nothing."""
    rows = rows.without_codes()
    order = np.argsort(rows.cells, axis=1)
    logs = log_factors_alone(
        rows.cells, order, np.array(rows.categories), rows.states, rows.weights, rows.counts, _WIDTHS
    )
    factors, shares = np.exp(log_softmax(logs)), _PRIOR_COUNTS
    for _ in range(_ROUNDS):  # of EM
        shares = _PRIOR_COUNTS + shares * (factors @ (1 / (shares @ factors)))
    chances = factors * shares[:, None] / (shares @ factors)
    variances = _WIDTHS**2 @ chances
    bar = np.sort(variances)[-min(_FEWEST_KEPT, len(variances))] * (1 - 1e-9)
    kept = np.flatnonzero((variances >= bar) | (1 - chances[0] > _LEAST_CHANCE))
    return Screening(kept, np.sqrt(variances[kept] / variances[kept].mean()))


@kernel
def log_factors_alone(
    cells: Floats, order: Ints, categories: Ints, states: Ints, weights: Floats, counts: Floats, widths: Floats
) -> Floats:
    """Return each column's log Bayes factor against no effect, at each width: (n_widths, n_columns).

    `order` sorts each line of `cells`. The effect is as likely to be a line in the rank as a level in each of a few
    bins. With Pearson's χ² of d degrees of freedom and a prior of r times the noise's variance, either has the factor
    exp(χ² r / (2 (1 + r))) / (1 + r)^(d / 2).
    """
    logs, total, freedom = np.empty((len(widths), len(cells))), counts.sum(), (counts > 0).sum() - 1
    shares = np.maximum(counts / total, 1e-300)
    for j in range(len(cells)):
        bins = categories[j] or _BINS
        table, line, squares = np.zeros((bins + 1, len(counts))), np.zeros(len(counts)), 1e-300
        filled = (weights * ~np.isnan(cells[j])).sum()
        first, below = 0, 0.0
        while first < len(states):
            cell, stop, tied = cells[j, order[j, first]], first + 1, weights[order[j, first]]
            while stop < len(states) and cells[j, order[j, stop]] == cell:
                stop, tied = stop + 1, tied + weights[order[j, stop]]
            rank = (below + tied / 2) / filled
            at = bins if np.isnan(cell) else int(cell) if categories[j] else int(rank * bins - 1e-9)
            slope = rank - 0.5 if at < bins and not categories[j] else 0.0
            for i in order[j, first:stop]:
                table[at, states[i]] += weights[i]
                line[states[i]] += weights[i] * slope
            first, below, squares = stop, below + tied, squares + tied * slope**2
        sizes, along = table.sum(axis=1), (line**2 / shares).sum() / squares
        by_bin = ((table - sizes[:, None] * shares) ** 2 / shares).sum(axis=1) / np.maximum(sizes, 1e-300)
        for w in range(len(widths)):
            r, ratios = widths[w] ** 2, widths[w] ** 2 * sizes / total
            levels = (by_bin * ratios / (1 + ratios) - freedom * np.log1p(ratios * (1 - sizes / total))).sum() / 2
            sloped = (along * r / (1 + r) - freedom * np.log1p(r)) / 2
            logs[w, j] = np.logaddexp(levels, sloped) - np.log(2) if squares > 1e-200 else levels
    return logs
