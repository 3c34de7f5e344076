"""Training rows as they would be if no column of `unknown_if_blank` were ever blank, by predictive mean matching.

A fit gives such a blank an entry of its own, so that it does not bend the other entries, and then drops it. Left at
that, having a value would be evidence, and a blank would get the risk of those who answered. On the rows from here the
tables are shifted until they give the states' rates, and the moments are taken by which a blank is averaged over.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastloss.models.scorecard.layout import TableLayout
from leastloss.models.training_set import TrainingSet
from leastloss.tables import Features
from leastloss.utils import Flags, Floats, Ints

_FEWEST_ROWS = 10_000  # fewer are repeated, so that each gets several draws
_REACH = 0.02  # the share of the filled rows, to each side, from which a donor is drawn


def imputed(layout: TableLayout, tables: Sequence[Floats], rows: TrainingSet) -> TrainingSet:
    """Return the rows with a like row's cell in each blank that must be no evidence; or themselves, if none is."""
    blanks = {j: np.isnan(cells) for j, cells in enumerate(rows.cells) if rows.columns[j].unknown_if_blank}
    if not (hidden := [j for j, is_blank in blanks.items() if is_blank.any() and not is_blank.all()]):
        return rows
    rows, rng = rows.take(np.tile(np.arange(len(rows)), -(-_FEWEST_ROWS // len(rows)))), np.random.default_rng(0)
    positions, cells = layout.locate(rows.cells), rows.cells.copy()
    values = np.vstack([layout.read(j, _main_curve(tables[j]), positions) for j in range(len(layout.axes))])
    in_state = rows.states == np.arange(rows.state_count)[:, None]
    for j in hidden:
        draws = rng.random((2, len(rows)))
        is_blank, others = np.isnan(cells[j]), np.vstack([in_state, np.delete(values, j, axis=0)])
        weighted = others * rows.weights * ~is_blank
        expected = np.linalg.lstsq(weighted @ others.T, weighted @ values[j], rcond=1e-10)[0] @ others
        for is_own in in_state:
            # Donors of another state would make the column seem to say less than it does.
            is_donor = ~is_blank & (is_own | ~(is_own & ~is_blank).any())
            donors = _donors(expected, is_taker := is_blank & is_own, rows.weights * is_donor, draws)
            cells[j, is_taker], values[j, is_taker] = cells[j, donors], values[j, donors]
    return replace(rows, features=Features(cells))


def _main_curve(table: Floats) -> Floats:
    """Return a table's first principal component, (n_table_entries, 1), signed without regard to the states' order."""
    curves, sizes, _ = np.linalg.svd(table, full_matrices=False)
    return np.asarray(curves[:, :1] * sizes[0] * np.sign(curves[np.abs(curves[:, 0]).argmax(), 0]))


def _donors(expected: Floats, is_taker: Flags, weights: Floats, draws: Floats) -> Ints:
    """Return a donor for each taker, drawn by `weights` among the rows of which much the same is `expected`.

    `draws` is uniform from 0 to 1: (2, n_rows). The other arrays are (n_rows,).
    """
    order = np.lexsort((draws[0], expected.round(9)))
    running, places = np.cumsum(weights[order]), np.empty(len(order))
    places[order] = running / running[-1]
    drawn = 1 - np.abs(1 - np.abs(places + _REACH * (2 * draws[1] - 1)))[is_taker]  # reflected at both ends
    return np.asarray(order[np.searchsorted(running, drawn * running[-1])])
