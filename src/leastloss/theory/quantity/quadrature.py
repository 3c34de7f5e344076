"""The points and weights by which to average a loss over beliefs about a number.

A fixed set of points would misplace a jump in the loss, and a search would then seek out that error. So the line is
cut wherever the loss jumps or bends. Each piece gets its exact probability, and one or two points that have its mean
and its variance. That is exact for any loss that is at most quadratic between the cuts.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np

from leastloss.jit.threads import kernel
from leastloss.theory.quantity.beliefs import DiscreteBeliefs, ExactMoments, FineOutcomes, NumberBeliefs, count_up_to
from leastloss.theory.quantity.loss_function import Form
from leastloss.utils import Floats, Ints

_FEW_OUTCOMES = 32
_HAIR = 1e-13
"""The relative distance from a jump to the cut on each side of it. A value right at the jump is a piece of its own."""
_LEAST_ATOM = 1e-9


def logistic_levels(reach: float, count: int) -> Floats:
    """Return levels that are evenly spaced in asinh(logit), out to this logit on each side: (count,)."""
    return np.asarray(1 / (1 + np.exp(-np.sinh(np.linspace(-1, 1, count) * np.arcsinh(reach)))))


@dataclass(frozen=True, eq=False)
class Quadrature:
    """Some rows' beliefs, with what every average over them shares."""

    beliefs: NumberBeliefs
    is_fine: bool = False
    """Whether to use the beliefs' fine outcomes, if they have any."""

    def take(self, rows: Ints | slice) -> Self:
        """Return that of these rows, in this order."""
        part = type(self)(self.beliefs.take(rows), self.is_fine)
        vars(part).update({name: vars(self)[name][..., rows] for name in ("means", "deciles") if name in vars(self)})
        return part

    @cached_property
    def is_exact(self) -> bool:
        """Whether the beliefs are known to full precision, as stated ones and those over classes are."""
        return isinstance(self.beliefs, DiscreteBeliefs | ExactMoments)

    @cached_property
    def deciles(self) -> Floats:
        """The quantiles at 10%, 50% and 90%: (3, n_rows)."""
        return self.beliefs.quantiles([0.1, 0.5, 0.9])

    @cached_property
    def means(self) -> Floats:
        """Each row's mean, or NaN if it has none: (n_rows,)."""
        return self.beliefs.mean()

    @cached_property
    def magnitudes(self) -> Floats:
        """A length above 0 that is at least the size of each row's mean, its median and its spread: (n_rows,)."""
        lengths = np.fmax(np.abs(self.means), np.maximum(np.abs(self.deciles[1]), self.deciles[2] - self.deciles[0]))
        return np.where(lengths > 0, lengths, 1.0)

    @cached_property
    def outcomes(self) -> tuple[Floats, Floats]:
        """The beliefs' own values in rising order, and their chances: (n_outcomes, n_rows) each."""
        beliefs = self.beliefs
        values, chances = (
            beliefs.fine_outcomes() if self.is_fine and isinstance(beliefs, FineOutcomes) else beliefs.outcomes()
        )
        if (values[1:] < values[:-1]).any():
            order = np.argsort(values, axis=0, kind="stable")
            return np.take_along_axis(values, order, axis=0), np.take_along_axis(chances, order, axis=0)
        return values, chances

    def size(self, form: Form) -> int:
        """Return the number of points that `points` gives for a loss of this form, or somewhat more."""
        if self._needs_finer(form):
            return self._finer.size(form)
        if self._is_summed(form):
            return len(self.outcomes[0])
        return 2 * (2 * len(form.jumps) + len(form.kinks) + 1 + (len(self._fixed_cuts) if form.degree > 2 else 0))

    def points(self, form: Form, count: int) -> tuple[Floats, Floats]:
        """Return states and their chances, (n_points, count or 1, n_rows) each, for a loss under `count` actions."""
        if self._needs_finer(form):
            return self._finer.points(form, count)
        if self._is_summed(form):
            return self.outcomes[0][:, None], self.outcomes[1][:, None]
        cuts, centres = self._cuts(form, count), self.deciles[1]
        flat = cuts.reshape(-1, len(centres))
        below = (self._moments(flat) if form.degree else self.beliefs.cdf(flat)[None]).reshape(-1, *cuts.shape)
        if form.degree and len(corners := [*form.jumps, *form.kinks]) > 1 and not (self.is_fine or self.is_exact):
            # A piece between two corners may hold few outcomes. Each row goes by its own, whatever others are here.
            has_piece = reduce(np.fmax, corners) > reduce(np.fmin, corners)
            below = np.where(has_piece, self._finer._moments(flat).reshape(below.shape), below)
        moments, lows, highs = np.diff(below, axis=1), cuts[:-1], cuts[1:]
        chances = np.maximum(moments[0], 0)
        means = moments[1] / np.maximum(chances, 1e-300) if form.degree else 0.0
        states = np.clip(centres + means, lows, highs)
        is_atom = (chances > _LEAST_ATOM) & (highs - lows <= 4 * self._hairs(states)) & bool(form.jumps)
        if is_atom.any():  # rounding must not move it to either side of the jump
            atoms = self.beliefs.quantiles((below[0, 1:] - chances / 2).reshape(-1, len(centres)))
            states = np.where(is_atom, atoms.reshape(states.shape), states)
        if form.degree < 2:
            return states, chances
        lows, highs = np.maximum(lows, self.outcomes[0][0]), np.minimum(highs, self.outcomes[0][-1])
        left, right = np.maximum(states - lows, 0), np.maximum(highs - states, 0)
        variances = np.clip(moments[2] / np.maximum(chances, 1e-300) - np.square(means), 0, left * right * ~is_atom)
        # Two points, d below the mean and variance / d above it, both within the piece.
        down = np.clip(np.sqrt(variances), variances / np.maximum(right, 1e-300), left)
        up = variances / np.maximum(down, 1e-300)
        upper = chances * down / np.maximum(down + up, 1e-300)
        return np.concatenate([states - down, states + up]), np.concatenate([chances - upper, upper])

    def _needs_finer(self, form: Form) -> bool:
        """Return whether the loss may change between two outcomes, in a way that no cut follows."""
        return form.degree > 2 and not (self.is_fine or self.is_exact)

    @cached_property
    def _finer(self) -> Self:
        finer = type(self)(self.beliefs, True)
        vars(finer).update(deciles=self.deciles, means=self.means)
        return finer

    def _is_summed(self, form: Form) -> bool:
        """Return whether the beliefs' own outcomes serve as well as any other points."""
        if isinstance(self.beliefs, DiscreteBeliefs):
            return form.degree > 2 or len(self.beliefs.values) <= _FEW_OUTCOMES
        if self.is_exact:
            return form.degree > 2 and not (form.jumps or form.kinks or form.periods)
        return form.degree > 2 and bool(form.periods or not form.jumps)

    def _cuts(self, form: Form, count: int) -> Floats:
        """Return the ends of the pieces in rising order, from -∞ to ∞: (n_pieces + 1, count, n_rows)."""
        sides = [jump + side * self._hairs(jump) for jump in form.jumps for side in (-1, 1)]
        inner = [*sides, *form.kinks, *(self._fixed_cuts if form.degree > 2 else ())]
        if self.is_exact:
            turns = np.arange(-256, 257)
            for start, spacing in form.periods:
                nearest = start + spacing * np.round((self.deciles[1] - start) / spacing)
                inner += [nearest + spacing * turn for turn in turns]
        cuts = np.empty((len(inner) + 2, count, len(self.beliefs)))
        for line, cut in zip(cuts, [-np.inf, *inner, np.inf], strict=True):
            line[:] = cut
        cuts[np.isnan(cuts)] = np.inf
        return np.sort(cuts, axis=0) if len(inner) > 1 else cuts

    def _hairs(self, states: Floats) -> Floats:
        return np.asarray(_HAIR * (np.abs(states) + self.magnitudes))

    @cached_property
    def _fixed_cuts(self) -> Floats:
        """Cuts so close that any smooth loss is nearly quadratic between them: (n_cuts, n_rows)."""
        return self.beliefs.quantiles(logistic_levels(30, 600) if self.is_exact else logistic_levels(9, 24))

    def _moments(self, cuts: Floats) -> Floats:
        """Return the partial moments about the median, as `ExactMoments` gives them."""
        if isinstance(self.beliefs, ExactMoments):
            return self.beliefs.partial_moments(cuts, self.deciles[1])
        values = self.outcomes[0]
        moments = np.take_along_axis(self._running_moments, count_up_to(values, cuts)[None], axis=1)
        # What the outcomes lack of the probability below a cut lies right at it.
        lacking, offsets = self.beliefs.cdf(cuts) - moments[0], np.clip(cuts, values[0], values[-1]) - self.deciles[1]
        for moment in moments:
            moment += lacking
            lacking *= offsets
        return moments

    @cached_property
    def _running_moments(self) -> Floats:
        return _cumulate(*(np.require(each, float, ["C", "W"]) for each in (*self.outcomes, self.deciles[1])))


@kernel
def _cumulate(values: Floats, chances: Floats, centres: Floats) -> Floats:
    """Return the sums of chance × (value - centre)^k over the first so many outcomes: (3, n_outcomes + 1, n_rows)."""
    sums = np.empty((3, len(values) + 1, len(centres)))
    sums[:, 0] = 0.0
    for j in range(len(values)):
        for i in range(len(centres)):
            offset = values[j, i] - centres[i]
            sums[0, j + 1, i] = sums[0, j, i] + chances[j, i]
            sums[1, j + 1, i] = sums[1, j, i] + chances[j, i] * offset
            sums[2, j + 1, i] = sums[2, j, i] + chances[j, i] * offset * offset
    return sums
