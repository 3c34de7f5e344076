"""Fitting a scorecard: find a recipe on held-out rows, then follow it on all rows.

A recipe is a list of steps, each from one draft to the next. A step is tried on every fold's own draft,
choice of cuts and pairs included, and is kept if the held-out log loss falls. The held-out evidence is
therefore honest enough to calibrate on.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.special import log_softmax

from leastloss import threads
from leastloss.arrays import Floats
from leastloss.models.calibration import Affine, calibration, log_shares
from leastloss.models.folds import folds
from leastloss.models.scorecard.columns import Bins, outline
from leastloss.models.scorecard.cuts import add_cuts
from leastloss.models.scorecard.draft import Curve, Draft, contrasts
from leastloss.models.scorecard.neutral import evidence_tables
from leastloss.models.scorecard.pairs import add_pairs
from leastloss.models.scorecard.priors import Rescale, adapt
from leastloss.models.scorecard.shape import Shape
from leastloss.models.scorecard.solver import solve
from leastloss.models.training import Training

Step = Callable[[Draft], Draft]

_ENOUGH_ROWS, _ENOUGH_OF_EACH_STATE = 4000, 20
_SMOOTH = (Curve.LINE, Curve.STEP, Curve.LEVEL)
_STRIDE, _MOST_STRIDES, _STRIDE_PRICE = 1.7, 8, 0.14
_CUT_ROUNDS, _PAIR_ROUNDS = 2, 3
# The shares by which held-out log loss must fall. What adds to the size of the model must gain more.
_LEAST_GAIN, _LEAST_CUT_GAIN, _LEAST_PAIR_GAIN = 1e-4, 1e-3, 5e-3


def fit_tables(rows: Training, calibrate: bool) -> tuple[Shape, tuple[Floats, ...]]:
    scores = rows.state_count - 1
    outlines = threads.run(
        lambda j: outline(rows.cells[j], rows.categories[j], rows.weights, scores), range(len(rows.cells))
    )
    shape, terms = Shape(tuple(each.axis for each in outlines)), tuple(each.term for each in outlines)

    def first_draft(part: Training) -> Draft:
        intercept = log_shares(part.counts) @ contrasts(rows.state_count)
        return Draft(part, shape, terms, intercept, shape.locate(part.cells))

    recipe: list[Step] = [solve]
    affine = Affine(1.0, np.zeros(rows.state_count))
    if held_out := folds(rows, _ENOUGH_ROWS, _ENOUGH_OF_EACH_STATE):
        search = _Search([first_draft(rows.less(fold)) for fold in held_out], list(map(rows.weighted, held_out)))
        search.run([each.bins for each in outlines])
        recipe, affine = search.recipe, search.calibration() if calibrate else affine
    return evidence_tables(_follow(recipe, first_draft(rows)), affine)


def _follow(recipe: Sequence[Step], draft: Draft) -> Draft:
    for step, following in zip(recipe, [*recipe[1:], None], strict=True):
        if not (step is solve and isinstance(following, Rescale)):  # rescaling does not look at the fit
            draft = step(draft)
    return draft


class _Search:
    """Each fold's draft under the best recipe so far."""

    def __init__(self, drafts: list[Draft], held_out: list[Training]) -> None:
        self.recipe: list[Step] = []
        self._drafts, self._held_out = drafts, held_out
        self._states = np.concatenate([part.states for part in held_out])
        # A fold that lacks a state cannot be judged on that state's rows.
        self._weights = np.concatenate(
            [part.weights * (draft.rows.counts > 0)[part.states] for draft, part in zip(drafts, held_out, strict=True)]
        )
        self._loss = np.inf

    def run(self, bins: Sequence[Bins | None]) -> None:
        self._attempt([])
        self._tune(_SMOOTH, _STRIDE)
        self._tune([Curve.STEP], _STRIDE**2)
        self._attempt([adapt])
        for _ in range(_CUT_ROUNDS):
            if not self._attempt([partial(add_cuts, bins), solve, adapt], _LEAST_CUT_GAIN):
                break
        for round_ in range(_PAIR_ROUNDS if len(bins) > 1 else 0):
            if not self._attempt([add_pairs], _LEAST_PAIR_GAIN):
                break
            if round_ == 0:
                self._tune([Curve.PAIR], _STRIDE)

    def calibration(self) -> Affine:
        evidence = [
            draft.log_odds(part.cells) - log_shares(draft.rows.counts)[:, None]
            for draft, part in zip(self._drafts, self._held_out, strict=True)
        ]
        return calibration(np.hstack(evidence), self._states, self._weights)

    def _tune(self, sorts: Sequence[Curve], stride: float) -> None:
        """Widen these priors while that helps; or else narrow them.

        A few held-out rows say little about the best width, so it has a prior of its own: log-normal around
        the first one. Going from k - 1 to k strides away costs (2k - 1) times as much as the first.
        """
        for factor in (stride, 1 / stride):
            strides = 0
            while strides < _MOST_STRIDES and self._attempt(
                [Rescale(sorts, factor)], price=(2 * strides + 1) * _STRIDE_PRICE
            ):
                strides += 1
            if strides:
                return

    def _attempt(self, steps: list[Step], gain: float = _LEAST_GAIN, price: float = 0.0) -> bool:
        """Take the steps and solve, and keep the result if it is better by the share `gain` and by `price`."""
        steps = [*steps, solve]
        drafts = [_follow(steps, draft) for draft in self._drafts]
        log_odds = np.hstack([draft.log_odds(part.cells) for draft, part in zip(drafts, self._held_out, strict=True)])
        loss = -log_softmax(log_odds, axis=0)[self._states, np.arange(len(self._states))] @ self._weights
        if not loss + price < self._loss * (1 - gain):
            return False
        self._drafts, self._loss = drafts, loss
        self.recipe += steps
        return True
