"""Risk grades: the cases in fixed bands of the positive state's chance, with the rate promised and the rate seen."""

from dataclasses import dataclass

import numpy as np

from leastloss.evaluation.bootstrap import Interval, PowerSums, WeightedSample
from leastloss.evaluation.measures.rates import CrossTable, cell_sums
from leastloss.utils import Floats

EDGES = (0.0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0)
"""The scale is the same for every policy and table, so that a grade means one thing wherever it is quoted."""


@dataclass(frozen=True)
class Grade:
    """The cases whose chance of the positive state is at least `low`, and below `high` unless that is 1."""

    grade: int
    """Its place on the scale, from 1 for the safest."""
    low: float
    high: float
    rows: float
    share: float
    """Its share of all cases."""
    promised: float
    """The mean chance that its cases were given."""
    observed: float
    """The rate of the positive state among them."""
    interval: Interval
    """The 95% interval of that rate."""
    captured: float | None
    """The share of all positive cases that are in this grade or a riskier one, if there are any."""


def grade_sums(chances: Floats, sample: WeightedSample) -> PowerSums:
    """Return the sums of some rows' chances, (n_rows,), by state and grade."""
    return cell_sums(sample, np.searchsorted(EDGES[1:-1], chances.round(12), "right"), len(EDGES) - 1, chances)


def grades(table: CrossTable, state: int) -> tuple[Grade, ...]:
    """Return the grades that hold any case, from the table of their sums. `state` is the positive one."""
    shares, promised = table.case_shares @ table.weights, table.case_shares @ table.sums.totals.reshape(2, -1)
    positives = np.cumsum(table.weights[state, ::-1])[::-1]
    return tuple(
        Grade(
            index + 1,
            EDGES[index],
            EDGES[index + 1],
            float(table.weights[:, index].sum()),
            float(shares[index]),
            float(np.clip(promised[index] / shares[index], 0, 1)),
            *observed,
            float(positives[index] / positives[0]) if positives[0] else None,
        )
        for index in np.flatnonzero(shares > 0).tolist()
        if (observed := table.rate(np.arange(2)[:, None] == state, np.arange(len(shares)) == index))
    )
