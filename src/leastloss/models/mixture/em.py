"""Fitting one state's components by expectation-maximisation, with missing cells."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from leastloss.arrays import Floats, Ints
from leastloss.errors import InputError
from leastloss.models.levels import Levels
from leastloss.models.mixture.mixture import Components, Mixture, log_sum
from leastloss.models.mixture.normal import Numbers
from leastloss.models.training import Training
from leastloss.models.units import Units

MOST_NUMBERS = 500
# A state's density starts from one imagined row, whose variance is this share of each column's.
_PRIOR_VARIANCE = 0.25
_PRIOR_MEAN_ROWS = 0.01
ROUGHLY, CLOSELY = 2e-3, 1e-4
"""Gains in mean log density per step at which to stop: to compare forms, and for the final fit."""
_MOST_STEPS = 100
_SAMPLE_ROWS, _STEPS_ON_ALL = 5000, 3
_LEVELS_IN_SEEDING = 200


class Form(NamedTuple):
    components: int
    diagonal: bool


class Cases(NamedTuple):
    """One state's rows."""

    numbers: Numbers
    codes: Ints
    weights: Floats


@dataclass(frozen=True, eq=False)
class Space:
    """What the densities of all states and folds have in common."""

    units: Units
    levels: Levels
    overall: Floats
    """Each level's share over all states."""

    @classmethod
    def of(cls, rows: Training) -> Self:
        units = Units.of(rows, [j for j, count in enumerate(rows.categories) if not count])
        if len(units.columns) > MOST_NUMBERS:
            raise InputError(
                f"There are {len(units.columns):,} number columns, and a covariance can be of at most "
                f'{MOST_NUMBERS}. Ignore some, or use the model "scorecard" or "naive".'
            )
        levels = Levels.of(rows.columns)
        return cls(units, levels, levels.shares(levels.tally(levels.codes(rows.rows), rows.weights)))

    def cases(self, rows: Training) -> Cases:
        return Cases(Numbers.of(self.units(rows.cells)), self.levels.codes(rows.rows), rows.weights)

    def mixture(self, states: list[Components]) -> Mixture:
        return Mixture(self.units, self.levels, tuple(states))

    def fit(self, rows: Training, form: Form, tolerance: float = CLOSELY) -> Components:
        """Of rows of one state. Many rows are first fitted by a sample, which leaves few steps for them all."""
        sample = self.cases(rows.sample(_SAMPLE_ROWS))
        found = self._climb(self._seeded(sample, form), sample, form.diagonal, _MOST_STEPS, tolerance)
        return (
            found
            if len(rows) <= _SAMPLE_ROWS
            else self._climb(found, self.cases(rows), form.diagonal, _STEPS_ON_ALL, tolerance)
        )

    def _climb(self, found: Components, cases: Cases, diagonal: bool, steps: int, tolerance: float) -> Components:
        before = -np.inf
        for _ in range(steps):
            joint = found.log_joint(cases.numbers, cases.codes)
            density = log_sum(joint)
            found = self._step(found, cases, np.exp(joint - density), diagonal)
            is_exact = len(found.shares) == 1 and not len(cases.numbers.gappy)
            if is_exact or abs(density @ cases.weights - before) <= tolerance * cases.weights.sum():
                break
            before = float(density @ cases.weights)
        return found

    def _step(self, old: Components, cases: Cases, responsibilities: Floats, diagonal: bool) -> Components:
        """Each component's covariance is shrunk towards their pooled one, and its levels towards the state's."""
        weights = responsibilities * cases.weights
        counts, size = weights.sum(axis=1), old.means.shape[1]
        alive = np.flatnonzero((counts >= 1) | (counts == counts.max()))
        weights, counts = weights[alive], counts[alive]
        moments = [old.normals[m].moments(cases.numbers, line) for m, line in zip(alive, weights, strict=True)]
        sums, squares = (np.array(each) for each in zip(*moments, strict=True))
        steps = sums / np.maximum(counts, 1e-300)[:, None]
        scatters = squares - sums[:, :, None] * steps[:, None]
        pooled = (scatters.sum(axis=0) + _PRIOR_VARIANCE * np.eye(size)) / (counts.sum() + 1)
        strength = 2 if diagonal else size + 2
        covariances = (
            pooled[None] if len(alive) == 1 else (scatters + strength * pooled) / (counts + strength)[:, None, None]
        )
        tallies = np.array([self.levels.tally(cases.codes, line) for line in weights])
        state = self.levels.smoothed(tallies.sum(axis=0), self.overall)
        return Components(
            shares=(counts + 1) / (counts + 1).sum(),
            means=(old.means[alive] + steps) * (counts / (counts + _PRIOR_MEAN_ROWS))[:, None],
            covariances=covariances * np.eye(size) if diagonal else covariances,
            chances=state[None] if len(alive) == 1 else np.array([self.levels.smoothed(t, state) for t in tallies]),
        )

    def _seeded(self, cases: Cases, form: Form) -> Components:
        """From k-means on the numbers and the commonest levels."""
        size, count = cases.numbers.values.shape[1], form.components
        clusters = np.zeros(len(cases.weights), int)
        if count > 1:
            common = np.flatnonzero(self.overall > np.sort([0, *self.overall])[-_LEVELS_IN_SEEDING - 1 :][0])
            marks = [(cases.codes == level).any(axis=0) for level in common]
            clusters = _k_means(np.column_stack([np.clip(cases.numbers.values, -4, 4), *marks]), cases.weights, count)
        blank = Components(np.ones(count), np.zeros((count, size)), np.tile(np.eye(size), (count, 1, 1)), np.zeros(0))
        return self._step(blank, cases, np.equal.outer(np.arange(count), clusters).astype(float), form.diagonal)


def _k_means(points: Floats, weights: Floats, count: int) -> Ints:
    """Greedy k-means++ and a few of Lloyd's steps. SciPy's takes no weights, and scikit-learn's has its own threads."""
    rng, norms = np.random.default_rng(0), (points**2).sum(axis=1)

    def distances(centres: Floats) -> Floats:
        # Rounded, so that a tie stays a tie whatever the columns' order and units.
        return np.asarray(np.round(norms - 2 * centres @ points.T + (centres**2).sum(axis=1)[:, None], 6).clip(0))

    chosen: list[int] = []
    nearest = np.full(len(points), 1e9)
    while len(chosen) < count and (mass := nearest * weights).any():
        tried = rng.choice(len(points), 4, p=mass / mass.sum())
        after = np.minimum(nearest, distances(points[tried]))
        best = int((after @ weights).argmin())
        chosen.append(tried[best])
        nearest = after[best]
    clusters = distances(points[chosen]).argmin(axis=0)
    for _ in range(5):
        members = np.equal.outer(np.unique(clusters), clusters) * weights
        clusters = distances(members @ points / members.sum(axis=1, keepdims=True)).argmin(axis=0)
    return np.asarray(clusters)


def by_state(rows: Training) -> list[Training]:
    return [rows.weighted(rows.weights * (rows.states == state)) for state in range(rows.state_count)]
