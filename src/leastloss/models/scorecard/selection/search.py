"""Finding a scorecard's recipe on held-out rows: the widths of its priors, its cuts and its pairs.

A recipe is a list of steps, each from one fit to the next. A step is tried on each fold's own fit, choice of
cuts and pairs included, and is kept if the held-out log loss falls. The held-out evidence is therefore honest
enough to calibrate on.
"""

from collections.abc import Callable, Collection, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from leastloss.jit import threads
from leastloss.models.calibration import log_shares
from leastloss.models.scorecard.basis import CurveKind
from leastloss.models.scorecard.hessian import Preconditioner
from leastloss.models.scorecard.lbfgs import solve
from leastloss.models.scorecard.objective import FitState
from leastloss.models.scorecard.selection.breakpoints import add_cuts
from leastloss.models.scorecard.selection.interactions import add_crosses, add_pairs
from leastloss.models.training_set import TrainingSet
from leastloss.utils import Floats, log_softmax

Step = Callable[[FitState], FitState]
_solve_roughly: Step = partial(solve, roughly=True)

_SMOOTH = (CurveKind.LINE, CurveKind.STEP, CurveKind.LEVEL)
_STRIDE, _MOST_STRIDES, _STRIDE_PRICE = 1.7, 8, 0.14
_ROUNDS = 3
_ADDERS = {CurveKind.PAIR: add_pairs, CurveKind.CROSS: add_crosses}
_PRICES = {CurveKind.PAIR: 2.0, CurveKind.CROSS: 8.0}  # of held-out log likelihood in all, for being more to read
# The shares by which held-out log loss must fall. What adds to the size of the model must gain more.
_LEAST_GAIN, _LEAST_CUT_GAIN, _LEAST_TABLE_GAIN = 1e-4, 1e-3, 2.5e-3
# For a change of widths this much log likelihood will do: among millions of rows, a rare category is no share at all.
_AMPLE_GAIN = 1.0
_FOLDS_AT_ONCE = 2
_MOST_JOINT = 256


def apply_recipe(recipe: Sequence[Step], fit: FitState) -> FitState:
    """Return the fit after each of the recipe's steps in turn."""
    for step, following in zip(recipe, [*recipe[1:], None], strict=False):
        if not (step is _solve_roughly and isinstance(following, Rescale)):  # rescaling does not look at the fit
            fit = step(fit)
    return fit


class FoldFit(NamedTuple):
    """One fold's fit, and how it does on the rows that it has not seen."""

    fit: FitState
    held_out: TrainingSet
    evidence: Floats
    """The evidence for the held-out rows: (n_states, n_rows)."""
    losses: Floats
    """Each held-out row's log loss, (n_rows,). A state that the fit never saw costs 0: it is no fair test."""

    @classmethod
    def of(cls, fit: FitState, held_out: TrainingSet) -> Self:
        evidence, counts = fit.evidence(held_out.cells), fit.rows.counts
        losses = -log_softmax(evidence + log_shares(counts)[:, None])[held_out.states, np.arange(len(held_out))]
        return cls(fit, held_out, evidence, losses * (counts > 0)[held_out.states])

    def after(self, steps: Sequence[Step]) -> Self:
        """Return the fold after these steps."""
        return self.of(apply_recipe(steps, self.fit), self.held_out)


class Search:
    """A greedy search, which holds the best recipe so far and the folds under it."""

    def __init__(self, folds: Sequence[FoldFit]) -> None:
        self.recipe: list[Step] = [_solve_roughly]
        self.folds = threads.run(lambda fold: fold.after(self.recipe), folds)

    def prefer(self, rival: "Search") -> bool:
        """Take over a rival's folds if they are better by two standard errors, and return whether they are."""
        if not self.folds:
            return False
        _, change, error = _compare(rival.folds, self.folds)
        if is_better := bool(change < -2 * error):
            self.folds = rival.folds
        return is_better

    def run(self) -> None:
        """Try each sort of step, and keep those that help."""
        self._tune(_SMOOTH, _STRIDE)
        # Cuts come before wider steps, which would blur a sharp one enough to hide it.
        cuts: list[Step] = [add_cuts, _solve_roughly, adapt_priors]
        cuts_helped = self._attempt(cuts, _LEAST_CUT_GAIN)
        self._tune([CurveKind.STEP], _STRIDE**2)
        self._attempt([adapt_priors])
        if cuts_helped:
            self._attempt(cuts, _LEAST_CUT_GAIN)
        if all(column.interacts for fold in self.folds for column in fold.held_out.columns):
            self._join_columns()

    def _join_columns(self) -> None:
        """Add pairs and crosses. Either can mimic the other, so the sort whose first round helps more goes first."""
        start, begun = self.folds, {kind: copy(self) for kind in _ADDERS}
        helping = [kind for kind, each in begun.items() if each._begin(kind)]
        for kind in sorted(helping, key=lambda kind: _compare(begun[kind].folds, start)[1]):
            search = begun[kind] if self.folds is start else copy(self)
            if search is begun[kind] or search._begin(kind):
                search._grow(kind)
                if _compare(search.folds, self.folds)[1] < -_PRICES[kind]:
                    self.folds, self.recipe = search.folds, search.recipe

    def _begin(self, kind: CurveKind) -> bool:
        """Add a first round of tables and tune their prior, if they help, and return whether they do."""
        if helps := self._attempt([_ADDERS[kind]], _LEAST_TABLE_GAIN):
            self._tune([kind], _STRIDE)
        return helps

    def _grow(self, kind: CurveKind) -> None:
        """Add further rounds of tables while that helps."""
        for _ in range(_ROUNDS - 1):
            if not self._attempt([_ADDERS[kind]], _LEAST_TABLE_GAIN):
                break
        if kind == CurveKind.CROSS:
            self._attempt([adapt_priors])

    def _tune(self, kinds: Sequence[CurveKind], stride: float) -> None:
        """Widen the priors of these kinds of curve while that helps; or else narrow them.

        A few held-out rows say little about the best width, so it has a prior of its own: log-normal around
        the first one. Going from k - 1 to k strides away costs (2k - 1) times as much as the first.
        """
        for factor in (stride, 1 / stride):
            strides, step = 0, Rescale(kinds, factor)
            while strides < _MOST_STRIDES and self._attempt([step], price=(2 * strides + 1) * _STRIDE_PRICE):
                strides += 1
            if strides:
                return

    def _attempt(self, steps: list[Step], gain: float | None = None, price: float = 0.0) -> bool:
        """Take the steps and solve, and return whether the result was kept.

        It must be better by the share `gain` and by `price`. The attempt is given up as soon as the folds so far fall
        short of that by a standard error.
        """
        steps, tried = [*steps, _solve_roughly], list[FoldFit]()
        for batch in threads.slices(len(self.folds), _FOLDS_AT_ONCE):
            tried += threads.run(lambda fold: fold.after(steps), self.folds[batch])
            loss, change, error = _compare(tried, self.folds)
            needed = min(_LEAST_GAIN * loss, _AMPLE_GAIN) if gain is None else gain * loss
            if not change + price + needed < (error if len(tried) < len(self.folds) else 0):
                return False
        if tried:
            self.folds, self.recipe = tried, self.recipe + steps
        return bool(tried)


def _compare(new: Sequence[FoldFit], old: Sequence[FoldFit]) -> tuple[float, float, float]:
    """Return the new folds' log loss, how much more that is than it was, and the standard error of that change."""
    weights = np.concatenate([fold.held_out.weights for fold in new])
    losses, before = (np.concatenate([fold.losses for fold in folds[: len(new)]]) for folds in (new, old))
    return float(weights @ losses), float(weights @ (losses - before)), np.sqrt(weights @ (losses - before) ** 2)


@dataclass(frozen=True)
class Rescale:
    """A step that multiplies the prior standard deviation of every curve of these kinds."""

    kinds: Collection[CurveKind]
    factor: float

    def __call__(self, fit: FitState) -> FitState:
        factors = np.array([self.factor if kind in self.kinds else 1 for kind in CurveKind])
        return replace(fit, prior_sds=fit.prior_sds * factors[fit.basis.kinds])


def adapt_priors(fit: FitState) -> FitState:
    """Give each table priors of its own, so that columns that say little are shrunk and the others freed.

    This is MacKay's update of a prior variance, Σ u² / Σ degrees of freedom, with the present one as one more
    observation. The curves of one kind in one table share it. Cuts each get a further one, as few of them are large.
    """
    kinds, dof = fit.basis.kinds, Preconditioner.of(fit, _MOST_JOINT).effective_dof()
    squares = ((fit.coefficients / fit.prior_sds[:, None]) ** 2).sum(axis=1)
    groups = fit.basis.owners * len(CurveKind) + kinds
    shared = ((np.bincount(groups, squares) + 1) / (np.bincount(groups, dof) + 1))[groups]
    variances = np.where(kinds == CurveKind.CUT, (squares + shared) / (dof + 1), shared)
    return replace(fit, prior_sds=fit.prior_sds * np.sqrt(np.where(kinds == CurveKind.INTERCEPT, 1, variances)))
