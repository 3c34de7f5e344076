"""Taking out of a model of a number what it learned from blanks that must be no evidence."""

from dataclasses import replace

import numpy as np

from leastloss.jit import threads
from leastloss.models.quantity.copula import DRAWS
from leastloss.models.quantity.model import CENTRE, SPREAD, QuantityModel, Score, unlearned
from leastloss.models.quantity.residuals import NODES, quadrature
from leastloss.utils import Floats

_MOST_ROWS = 4000


def blind_to_blanks(model: QuantityModel, cells: Floats, weights: Floats) -> QuantityModel:
    """Return the model with the effects of those blanks shared among all the rows. `cells` are their predictors.

    The fit gave the blanks effects of their own, so that they would not bend the curves. Left at that, having a value
    would be evidence. So the scores are moved until their means are as they were, and the spread takes in the rest.
    """
    stride = -(-len(weights) // _MOST_ROWS)
    cells, weights = np.ascontiguousarray(cells[:, ::stride]), weights[::stride]
    unknown, seen = unlearned(model.layout, model.is_learned, cells), model.scores_of(cells)
    averaged, rows = seen.copy(), np.flatnonzero(unknown.any(axis=0))
    for some in (rows[part] for part in threads.slices(len(rows), model.rows_at_once)):
        drawn = model.scores_of(model.filled(cells[:, some], unknown[:, some]))
        averaged[:, some] = drawn.reshape(len(seen), -1, DRAWS).mean(axis=2)
    shifts = np.average(seen - averaged, axis=1, weights=weights)
    shifts[SPREAD] = 0  # a blank row's spread holds that of its unknown value, which the draws now bring
    added = np.average((seen[CENTRE] - averaged[CENTRE] - shifts[CENTRE]) ** 2, weights=weights)
    of_shapes = (model.residuals.quantiles**2 @ quadrature(NODES)[1]).mean()
    noise = np.average(model.belief_at(averaged).scales ** 2, weights=weights) * of_shapes
    residuals = replace(model.residuals, log_scales=model.residuals.log_scales + np.log1p(added / (noise or 1)) / 2)
    return replace(model, scores=tuple(map(_shifted, model.scores, shifts.tolist())), residuals=residuals)


def _shifted(score: Score, shift: float) -> Score:
    forest = score.forest and replace(score.forest, log_shares=score.forest.log_shares - shift)
    return replace(score, intercept=score.intercept + shift, forest=forest)
