"""Coarse smooth tables for the pairs of columns whose residuals show most."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastloss import threads
from leastloss.arrays import Floats, Ints
from leastloss.models.scorecard import kernels
from leastloss.models.scorecard.draft import Curve, Draft, Term
from leastloss.models.scorecard.kernels import COARSE, SIDE
from leastloss.models.scorecard.shape import Axis

PAIRS_PER_ROUND = 10
_MOST_CANDIDATES = 64  # columns; the work of ranking grows with their square
_RIDGE = 20.0
_PAIR_SD = 0.15


def add_pairs(draft: Draft) -> Draft:
    """The next best pairs. They get the prior that earlier ones have been tuned to."""
    shape, candidates = draft.shape, _candidates(draft)
    if len(candidates) < 2:
        return draft
    bins = np.array([_bins(shape.axes[j], draft.positions[j]) for j in candidates], np.uint8)
    gains = threads.run(partial(kernels.pair_gains, bins, *draft.residuals(), _RIDGE), range(len(bins)))
    ranked = sorted(zip(*np.triu_indices(len(bins), 1), strict=True), key=lambda pair: -gains[pair[0]][pair[1]])
    spread = draft.terms[-1].spreads.mean() if shape.pairs else _PAIR_SD
    pairs, terms = list(shape.pairs), list(draft.terms)
    for a, b in ranked:
        if len(pairs) == len(shape.pairs) + PAIRS_PER_ROUND:
            break
        if (pair := (int(candidates[a]), int(candidates[b]))) not in shape.pairs:
            basis = np.kron(*(_side(shape.axes[candidates[i]], bins[i], draft.rows.weights) for i in (a, b)))
            curves = basis.shape[1]
            pairs.append(pair)
            terms.append(
                Term.unfitted(basis, np.full(curves, Curve.PAIR), np.full(curves, spread), len(draft.intercept))
            )
    return draft.reshaped(replace(shape, pairs=tuple(pairs)), terms) if len(terms) > len(draft.terms) else draft


def _candidates(draft: Draft) -> Ints:
    """All columns; or of very many, those whose own tables say most. A pair could undo a monotone column."""
    tallies = draft.shape.tally(draft.positions, draft.rows.weights)
    sizes = [tallies[j] @ (draft.terms[j].table ** 2).sum(axis=1) for j in range(len(draft.shape.axes))]
    free = [j for j in np.argsort(sizes, kind="stable") if not draft.signs[j]]
    return np.sort(np.array(free[-_MOST_CANDIDATES:], int))


def _bins(axis: Axis, positions: Floats) -> Floats:
    # Evenly spread values fall exactly halfway; the nudge keeps rounding errors from deciding their bin.
    return np.floor(np.interp(positions, np.arange(len(axis.coarse)), axis.coarse) + 0.5 + 1e-6)


def _side(axis: Axis, bins: Ints, weights: Floats) -> Floats:
    """Curves along one side: as for a column's own table, and centred, so that pairs add only what is joint."""
    shares = np.bincount(bins, weights, SIDE)[:-1] / weights.sum()
    curves = np.eye(SIDE, SIDE - 1)
    if axis.knots is not None:
        numbers = np.column_stack([np.linspace(-1.5, 1.5, COARSE), np.tri(COARSE, COARSE - 1, -1)])
        curves[:COARSE, :COARSE] = numbers - shares[:COARSE] @ numbers / (shares[:COARSE].sum() or 1)
    curves[:-1] -= shares @ curves[:-1]
    return curves
