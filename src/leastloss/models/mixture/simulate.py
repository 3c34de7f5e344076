"""Cases drawn from a mixture's joint distribution."""

from collections.abc import Sequence

import numpy as np

from leastloss.models.mixture.model import Components, Mixture
from leastloss.tables import UNSEEN, Column
from leastloss.utils import Floats

_CASES, _FEWEST_OF_A_STATE = 4096, 16


def simulate(mixture: Mixture, columns: Sequence[Column]) -> Floats:
    """Return the cells of equally many cases of each state in turn, always the same: (n_columns, n_cases).

    The `columns` are those other than text. A cell is blank only where a blank is evidence.
    """
    rng, count = np.random.default_rng(0), max(_CASES // len(mixture.states), _FEWEST_OF_A_STATE)
    return np.hstack([_of_state(mixture, density, columns, count, rng) for density in mixture.states])


def _of_state(
    mixture: Mixture, density: Components, columns: Sequence[Column], count: int, rng: np.random.Generator
) -> Floats:
    """Return cases of one state: (n_columns, count)."""
    scaler, coder, evenly = mixture.scaler, mixture.coder, (np.arange(count) + 0.5) / count
    owners = np.searchsorted(np.cumsum(density.shares)[:-1], evenly)
    standard = rng.standard_normal((len(scaler.columns), count))
    for component, (mean, covariance) in enumerate(zip(density.means, density.covariances, strict=True)):
        rows = owners == component
        standard[:, rows] = mean[:, None] + np.linalg.cholesky(covariance) @ standard[:, rows]
    cells = np.array([[column.quantiles[0] if column.quantiles else np.nan] * count for column in columns])
    cells[scaler.columns] = scaler.centres[:, None] + scaler.spreads[:, None] * standard
    for j, column in enumerate(columns):
        if column.quantiles:
            cells[j] = cells[j].clip(column.quantiles[0], column.quantiles[-1])
        if not coder.sizes[j]:
            continue
        bounds = np.cumsum(density.chances[:, coder.starts[j] : coder.starts[j + 1] - 1], axis=1)
        levels = (bounds[owners] < rng.permutation(evenly)[:, None]).sum(axis=1)
        if bins := coder.bins.get(j):
            lows, highs = (np.take(ends, levels, mode="clip") for ends in (bins.lows, bins.highs))
            cells[j] = np.where(levels == bins.main, cells[j].clip(lows, highs), (lows + highs) / 2)
        elif column.categories:
            cells[j] = np.where(levels < len(column.categories), levels, UNSEEN)
        for level, code in enumerate(column.codes, coder.first_code(j) if column.codes else 0):
            cells[j, levels == level] = code
        cells[j, (levels == coder.sizes[j] - 1) & coder.blank_is_evidence[j]] = np.nan
    return cells
