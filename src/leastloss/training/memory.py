"""What a `naive` policy keeps of its rows, so that it can learn, forget and merge without them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastloss.models.statistics.sufficient import Statistics
from leastloss.tables.row_hashes import is_in
from leastloss.utils import Flags, Ints


@dataclass(frozen=True, eq=False)
class Memory:
    """The statistics of the rows that a policy has learned, and how far they have changed since it was fitted."""

    statistics: Statistics
    scale: float
    """The factor by which weights are multiplied."""
    fitted_weight: float
    """The weight of the rows that the calibration and the price of review come from."""
    changed_weight: float
    """The weight of the rows learned, corrected or forgotten since."""
    fit_digests: tuple[str, ...]
    """A digest of the rows of each fit that has been merged into the policy, its own included."""


class Matches(NamedTuple):
    """The learned rows that equal some given rows, in id, cells and weight. A row may have been learned twice."""

    rows: Ints
    """The index of the given row: (n_matches,)."""
    states: Ints
    """The state under which it was learned: (n_matches,)."""
    has_known_id: Flags
    """Whether each given row's id has been learned, whatever its cells: (n_rows,)."""


def find_matches(statistics: Statistics, hashes: Ints) -> Matches:
    """Return the learned rows that equal these, which must all differ. `hashes` are from `of_rows`: (n_rows, 2)."""
    same_id = [
        (piece[is_in(piece[:, 0], hashes[:, 0])], state)
        for state, pieces in enumerate(statistics.digests or ())
        for piece in pieces
    ]
    known = np.concatenate([hashes[:0], *(piece for piece, _ in same_id)])
    states = np.repeat([state for _, state in same_id], [len(piece) for piece, _ in same_id]).astype(int)
    is_same, order = is_in(known[:, 1], hashes[:, 1]), np.argsort(hashes[:, 1])
    rows = order[np.searchsorted(hashes[order, 1], known[is_same, 1])]
    return Matches(rows, states[is_same], is_in(hashes[:, 0], known[:, 0]))


def without_hashes(statistics: Statistics, hashes: Ints) -> Statistics:
    """Return the statistics with these rows' hashes taken out, and their sums left in. `hashes` is (n_rows, 2)."""
    kept = (
        np.concatenate([hashes[:0], *(piece[~is_in(piece[:, 1], hashes[:, 1])] for piece in pieces)])
        for pieces in statistics.digests or ()
    )
    return replace(statistics, digests=tuple((each,) for each in kept))


def count_shared(first: Statistics, second: Statistics, by_cells: bool) -> int:
    """Return how many of the second's rows the first knows: by their id alone, or by their cells too."""
    at = int(by_cells)
    first_ids, second_ids = (
        np.concatenate([np.empty(0, np.int64), *(piece[:, at] for pieces in each.digests or () for piece in pieces)])
        for each in (first, second)
    )
    return int(is_in(second_ids[second_ids != 0], first_ids).sum())
