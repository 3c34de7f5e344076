"""The training rows in each band of a scorecard's columns, from which its card gives rates and weights of evidence."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastloss.datasets.labelled import LabelledRows
from leastloss.datasets.sampling import Dataset
from leastloss.models.ensemble import CalibratedEnsemble
from leastloss.models.scorecard.layout import TableLayout
from leastloss.models.scorecard.model import Scorecard
from leastloss.policy.core import PolicyBase, PolicyCore
from leastloss.tables import Column
from leastloss.utils import Floats, Ints

_MOST_BANDS = 10
_LEAST_SHARE, _LEAST_ROWS = 0.05, 50  # a band needs one or the other


@dataclass(frozen=True, eq=False)
class BandTotals:
    """Totals over all the training rows, at each entry of the tables of single columns.

    A band of numbers runs over several knots. Its totals are at the first of them, and the others have 0.
    """

    counts: Floats
    """The weight of each state: (n_entries, 2)."""
    log_odds: Floats
    """The weighted sum of the table's log odds of the second state against the first: (n_entries,)."""

    def suit(self, policy: PolicyBase) -> bool:
        """Return whether arrays read from a file suit this policy."""
        if (card := lone_scorecard(policy)) is None:
            return False
        size = card.layout.starts[len(card.layout.axes)]
        return (self.counts.shape, self.log_odds.shape) == ((size, 2), (size,)) and bool((self.counts >= 0).all())


def lone_scorecard(policy: PolicyBase) -> Scorecard | None:
    """Return the policy's tables, if they are all of its model and tell two states apart. Only then has it a card."""
    if not isinstance(policy, PolicyCore) or len(policy.states) != 2 or policy.problem.has_numbers:
        return None
    if not isinstance(model := policy.model, CalibratedEnsemble) or len(model.parts) != 1:
        return None
    is_a_sum = all(stage.calibration.slopes[0] == 1 and not stage.calibration.is_fitted for stage in model.stages)
    return part if is_a_sum and isinstance(part := model.main_part, Scorecard) else None


def band_totals(policy: PolicyBase, dataset: Dataset) -> BandTotals | None:
    """Return the totals of a policy that has a card, which takes one pass over the rows."""
    if (card := lone_scorecard(policy)) is None:
        return None
    layout = TableLayout(card.layout.axes)
    work = partial(_sums, layout, [policy.columns[j] for j in card.columns])
    *by_state, shares = dataset.blocks.map_reduce(work)
    counts, log_odds = np.column_stack(by_state), np.diff(np.vstack(card.tables[: len(layout.axes)]))[:, 0]
    sums = counts.sum(axis=1) * log_odds + shares * np.diff(log_odds, append=0)
    firsts = np.arange(len(counts))
    for start, axis in zip(layout.starts, layout.axes, strict=False):
        if axis.knots is not None:
            own = slice(start, start + len(axis.knots))
            firsts[own] = start + _band_starts(counts[own].sum(axis=1))
    merged = [np.bincount(firsts, each, len(firsts)).astype(float) for each in (*by_state, sums)]
    return BandTotals(np.column_stack(merged[:2]), merged[2])


def _sums(layout: TableLayout, columns: list[Column], rows: LabelledRows) -> Floats:
    """Return each state's weight at each entry, and then Σ weight × the way to the next entry: (3, n_entries)."""
    size = int(layout.starts[-1])
    sums = np.zeros((3, size))
    for block in rows.in_blocks(columns):
        at, shares = layout.locate(block.cells)
        weights = np.repeat(block.weights, len(columns))
        sums[:2] += np.bincount((at + size * block.states[:, None]).ravel(), weights, 2 * size).reshape(2, size)
        sums[2] += np.bincount(at.ravel(), weights * shares.ravel(), size)
    return sums


def _band_starts(weights: Floats) -> Ints:
    """Return the first knot of each knot's band, given the weight from each to the next. Both are (n_knots,).

    Bands end near the deciles, and a value that has a tenth of the rows stands alone. Narrower bands would raise the
    information value by chance. The states have no say, for the same reason.
    """
    total, before = weights.sum(), np.cumsum(weights) - weights
    least, starts = min(_LEAST_SHARE * total, _LEAST_ROWS), np.zeros(len(weights), np.int64)
    tenths = np.floor(before / (total or 1) * _MOST_BANDS + 1e-9)
    for knot in range(1, len(weights)):
        first = starts[knot - 1]
        is_due = tenths[knot] > tenths[first] or weights[knot] >= total / _MOST_BANDS
        has_rows = min(before[knot] - before[first], total - before[knot]) >= least > 0
        starts[knot] = knot if is_due and has_rows else first
    return starts
