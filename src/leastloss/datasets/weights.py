"""Whether a column of weights counts independent cases, or only says how much each row matters.

A table of counts has a row for each combination of values and state that occurred. So its heavy rows come in sets
that agree in all but the state, with one row for each. A survey's rows, or rows weighted by exposure, do not.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastloss.datasets.labelled import LabelledRows
from leastloss.datasets.sampling import Dataset
from leastloss.datasets.value_codes import dense, pattern_codes
from leastloss.tables import Column, readable_columns, row_hashes
from leastloss.utils import Ints, Message

_FEWEST_ROWS = 20  # fewer are typed by hand, and surely as counts
# Lesser weights are kept as they are, so that a weight of 2 or 3 still gives the model of that many copies.
_LEAST_MEAN_TO_SCALE = 4
_FRACTIONS = Message(
    "The weights sum up cases, but are not whole numbers, so the table does not say how many cases there were. "
    "Give the cases' own rows, or their counts."
)


def with_weights_judged(dataset: Dataset, evidence: Sequence[Column], ignored: Sequence[str]) -> Dataset:
    """Return the dataset, marked and scaled to one case per row if its weights cannot be counts.

    The table may have been totalled by the `evidence` columns alone, or by the `ignored` ones too.
    """
    rows = dataset.sample
    if rows.weights.max() <= 1:
        return dataset
    is_heavy = (rows.counts >= _LEAST_MEAN_TO_SCALE * np.bincount(rows.truth, minlength=len(rows.states))).all()
    columns = [*evidence, *readable_columns(rows.table, ignored)]
    codes = np.array([dense(row_hashes.of_cells(rows.table, [each])) for each in columns]).reshape(-1, len(rows.truth))
    if len(rows.truth) < _FEWEST_ROWS or _is_totalled(rows, codes[: len(evidence)]) or _is_totalled(rows, codes):
        has_fractions = not dataset.is_sampled and (rows.weights != np.round(rows.weights)).any()
        return dataset.doubting(_FRACTIONS) if is_heavy and has_fractions and dataset.scale == 1 else dataset
    factor = dataset.row_count / float(dataset.counts.sum()) if is_heavy else 1.0
    scaled = dataset.map(lambda block: replace(block, weights=block.weights * factor))
    if blanks := dataset.unlabelled:
        scaled = replace(scaled, unlabelled=blanks._replace(weights=blanks.weights * factor))
    return replace(scaled, counts=dataset.counts * factor, scale=dataset.scale * factor, weights_are_counts=False)


def _is_totalled(rows: LabelledRows, codes: Ints) -> bool:
    """Return whether the rows look like totals by the columns with these value codes: (n_columns, n_rows)."""
    patterns = pattern_codes(codes)
    cells = pattern_codes(np.array([patterns, rows.truth if rows.values is None else dense(rows.values)]))
    cell_rows, pattern_rows = np.bincount(cells)[cells], np.bincount(patterns)[patterns]
    if (
        cell_rows.max() == 1
        and len(codes) > 1
        and math.prod(int(each.max()) + 1 for each in codes) == patterns.max() + 1
    ):
        return True
    state_count = np.bincount(patterns, 1 / cell_rows).round()[patterns]
    is_uneven = np.bincount(patterns, cell_rows * state_count != pattern_rows)[patterns] > 0
    excess = np.maximum(rows.weights - 1, 0)
    return bool(excess[(state_count > 1) & ~is_uneven].sum() >= excess.sum() / 2)
