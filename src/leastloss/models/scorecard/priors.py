"""Changing how large a draft's curves are expected to be."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from leastloss.models.scorecard.draft import Curve, Draft, Term


@dataclass(frozen=True)
class Rescale:
    """Multiply the prior standard deviation of every curve of these sorts."""

    sorts: Collection[Curve]
    factor: float

    def __call__(self, draft: Draft) -> Draft:
        factors = np.array([self.factor if sort in self.sorts else 1 for sort in Curve])
        return replace(draft, terms=tuple(replace(t, spreads=t.spreads * factors[t.sorts]) for t in draft.terms))


def adapt(draft: Draft) -> Draft:
    """Give each table priors of its own, so that columns that say little are shrunk and the others freed."""
    return replace(draft, terms=tuple(map(_adapted, draft.terms)))


def _adapted(term: Term) -> Term:
    """MacKay's update of a prior variance, Σ u² / Σ freedom, with the present one as one more observation.

    The curves of one sort share the update. Cuts each get a further one, as few of them are large.
    """
    squares = ((term.coefficients / term.spreads[:, None]) ** 2).sum(axis=1)
    shared = ((np.bincount(term.sorts, squares) + 1) / (np.bincount(term.sorts, term.freedom) + 1))[term.sorts]
    variances = np.where(term.sorts == Curve.CUT, (squares + shared) / (term.freedom + 1), shared)
    return replace(term, spreads=term.spreads * np.sqrt(variances))
