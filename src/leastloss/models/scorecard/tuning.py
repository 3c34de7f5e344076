"""Fitting a scorecard: find a recipe on held-out rows, then follow it on all rows.

A recipe is a list of steps, each from one draft to the next. A step is tried on every fold's own draft,
choice of cuts and pairs included, and is kept if the held-out log loss falls. The held-out evidence is
therefore honest enough to calibrate on.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from leastloss import threads
from leastloss.models.calibration import Trust, calibration, log_shares
from leastloss.models.scorecard.columns import Bins, outline
from leastloss.models.scorecard.cuts import add_cuts
from leastloss.models.scorecard.draft import Curve, Draft, contrasts
from leastloss.models.scorecard.neutral import evidence_tables
from leastloss.models.scorecard.pairs import add_pairs
from leastloss.models.scorecard.population import fit_population
from leastloss.models.scorecard.priors import Rescale, adapt
from leastloss.models.scorecard.scorecard import Scorecard
from leastloss.models.scorecard.shape import Shape
from leastloss.models.scorecard.solver import solve
from leastloss.models.scorecard.unknowns import Unknowns
from leastloss.models.training import Training
from leastloss.models.trials import Learned, Trials

Step = Callable[[Draft], Draft]

_TRUST = Trust([1.0], slope_sd=0.15, shift_sd=0.15, may_bend=[False])
_ROWS_FOR_UNKNOWNS = 30_000
_SMOOTH = (Curve.LINE, Curve.STEP, Curve.LEVEL)
_STRIDE, _MOST_STRIDES, _STRIDE_PRICE = 1.7, 8, 0.14
_PAIR_ROUNDS = 3
# The shares by which held-out log loss must fall. What adds to the size of the model must gain more.
_LEAST_GAIN, _LEAST_CUT_GAIN, _LEAST_PAIR_GAIN = 1e-4, 1e-3, 5e-3
_AMPLE_GAIN = (
    1.0  # in log likelihood, for a change of widths: among millions of rows, a rare category is no share at all
)


def learn_scorecard(trials: Trials, calibrate: bool) -> Learned:
    rows, scores = trials.rows, trials.rows.state_count - 1
    population = trials.population
    ends = [(c.quantiles[0], c.quantiles[-1]) if population and c.quantiles else () for c in rows.columns]
    outlines = threads.run(
        lambda j: outline(rows.cells[j], rows.categories[j], rows.weights, scores, ends[j]), range(len(rows.cells))
    )
    shape, terms = Shape(tuple(each.axis for each in outlines)), tuple(each.term for each in outlines)

    def first_draft(part: Training) -> Draft:
        intercept = log_shares(part.counts) @ contrasts(rows.state_count)
        return Draft(part, shape, terms, intercept, shape.locate(part.cells))

    search = _Search(trials, [first_draft(seen) for seen, _ in trials])
    search.run([each.bins for each in outlines])
    mapping = _TRUST.unchanged(rows.state_count)
    if calibrate:
        mapping = calibration([search.evidence], trials.states, trials.weights, _TRUST)
    whole = _follow(search.recipe, first_draft(rows))
    held_out, counts = mapping([search.evidence]), rows.counts
    if population:
        # What calibration mends is overfitting, which falls as the rows grow.
        counts, left = population.counts, min(counts.sum() / population.counts.sum(), 1)
        mapping = replace(mapping, slopes=1 + left * (mapping.slopes - 1), shift=left * mapping.shift)
        whole, tallies = fit_population(whole, population)
        rows = rows.weighted(rows.weights * (counts / np.maximum(rows.counts, 1e-300))[rows.states])
    else:
        tallies = whole.shape.tally(whole.positions, rows.weights)
    shape, tables = evidence_tables(whole, tallies, counts, mapping)
    some = rows.sample(_ROWS_FOR_UNKNOWNS)
    unknowns = Unknowns.fit(shape, tables, some.cells, some.weights, log_shares(counts), whole.signs)
    return Learned(Scorecard(shape, tables, unknowns), lambda: held_out)


def _follow(recipe: Sequence[Step], draft: Draft) -> Draft:
    for step, following in zip(recipe, [*recipe[1:], None], strict=True):
        if not (step is solve and isinstance(following, Rescale)):  # rescaling does not look at the fit
            draft = step(draft)
    return draft


class _Search:
    """Each fold's draft under the best recipe so far."""

    def __init__(self, trials: Trials, drafts: list[Draft]) -> None:
        self.recipe: list[Step] = []
        self.evidence = trials.joined([])
        """Of the held-out rows."""
        self._trials, self._drafts, self._loss = trials, drafts, np.inf

    def run(self, bins: Sequence[Bins | None]) -> None:
        self._attempt([])
        self._tune(_SMOOTH, _STRIDE)
        # Cuts come before wider steps, which would blur a sharp one enough to hide it.
        cuts: list[Step] = [partial(add_cuts, bins), solve, adapt]
        cuts_helped = self._attempt(cuts, _LEAST_CUT_GAIN)
        self._tune([Curve.STEP], _STRIDE**2)
        self._attempt([adapt])
        if cuts_helped:
            self._attempt(cuts, _LEAST_CUT_GAIN)
        for round_ in range(_PAIR_ROUNDS if len(bins) > 1 else 0):
            if not self._attempt([add_pairs], _LEAST_PAIR_GAIN):
                break
            if round_ == 0:
                self._tune([Curve.PAIR], _STRIDE)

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

    def _attempt(self, steps: list[Step], gain: float | None = None, price: float = 0.0) -> bool:
        """Take the steps and solve, and keep the result if it is better by the share `gain` and by `price`."""
        steps = [*steps, solve]
        drafts = [_follow(steps, draft) for draft in self._drafts]
        evidence = self._trials.joined(
            [d.evidence(held.cells) for d, (_, held) in zip(drafts, self._trials, strict=True)]
        )
        loss = self._trials.log_loss(evidence)
        needed = min(_LEAST_GAIN * loss, _AMPLE_GAIN) if gain is None else gain * loss
        if not loss + price + needed < self._loss:
            return False
        self._drafts, self._loss, self.evidence = drafts, loss, evidence
        self.recipe += steps
        return True
