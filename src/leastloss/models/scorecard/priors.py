"""Changing how large a draft's curves are expected to be."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from leastloss.models.scorecard.curvature import Curvature
from leastloss.models.scorecard.curves import Curve
from leastloss.models.scorecard.draft import Draft

_MOST_JOINT = 256


@dataclass(frozen=True)
class Rescale:
    """Multiply the prior standard deviation of every curve of these sorts."""

    sorts: Collection[Curve]
    factor: float

    def __call__(self, draft: Draft) -> Draft:
        factors = np.array([self.factor if sort in self.sorts else 1 for sort in Curve])
        return replace(draft, spreads=draft.spreads * factors[draft.curves.sorts])


def adapt(draft: Draft) -> Draft:
    """Give each table priors of its own, so that columns that say little are shrunk and the others freed.

    This is MacKay's update of a prior variance, Σ u² / Σ freedom, with the present one as one more observation.
    The curves of one sort in one table share it. Cuts each get a further one, as few of them are large.
    """
    sorts, freedom = draft.curves.sorts, Curvature.of(draft, _MOST_JOINT).freedom()
    squares = ((draft.coefficients / draft.spreads[:, None]) ** 2).sum(axis=1)
    kin = draft.curves.owners * len(Curve) + sorts
    shared = ((np.bincount(kin, squares) + 1) / (np.bincount(kin, freedom) + 1))[kin]
    variances = np.where(sorts == Curve.CUT, (squares + shared) / (freedom + 1), shared)
    return replace(draft, spreads=draft.spreads * np.sqrt(np.where(sorts == Curve.INTERCEPT, 1, variances)))
