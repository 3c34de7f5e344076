"""A scorecard's evidence when only some columns are known.

Jointly fitted tables cannot simply be left out: each of ten copies of a column holds a tenth of its
evidence. Instead the whole evidence is regressed on what the known columns show, and the posterior is
averaged over what that leaves unexplained. A column shows its own table, and the evidence that it would
give alone. The target is the model's evidence and not the states, so nothing more is fitted to their noise.

A linear discriminant on the same tables does as well on bell-shaped columns, but is far too sure of a rare
value with strong evidence, such as a late payment.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from leastloss.jit.threads import kernel
from leastloss.models.scorecard.layout import Axis, Curves, TableLayout
from leastloss.models.training_set import TrainingSet
from leastloss.theory.bayes_rule import posteriors
from leastloss.utils import Flags, Floats, Ints, patterns

_MOST_REGRESSORS = 1024
_SMOOTHING_ROWS, _ROWS_TO_AVERAGE = 5, 200
_RIDGE = 1e-10  # copies of a column make the covariance singular
_FARTHEST = 300.0  # log odds; the product of two such odds is still finite
_FLOATS_REMEMBERED = 200_000

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(40)
"""The nodes of Gauss–Hermite quadrature over a standard normal, and their weights: (n_nodes,) each."""
WEIGHTS /= WEIGHTS.sum()


class Regression(NamedTuple):
    """The regression of the whole evidence on one set of known columns."""

    slopes: Floats
    """The slope of each regressor, which is 0 for those that are not used: (n_regressors, n_states)."""
    intercepts: Floats
    """The intercept for each state: (n_states,)."""
    noise: Floats
    """The standard deviation of what is left of the difference of each two states' evidence: (n_states, n_states)."""
    correction: Floats
    """What is taken from the average, so that with nothing known it is the prior: (n_states,)."""


@dataclass(frozen=True, eq=False)
class Marginaliser:
    """The joint moments from which the whole evidence is regressed on any set of known columns."""

    regressors: tuple[Floats, ...]
    """Each table's regressors, (n_table_entries, k): a few curves, each of variance about 1."""
    means: Floats
    """The means of all regressors, and then of the evidence for each state: (n_regressors + n_states,)."""
    covariance: Floats
    """The covariance of the same: (n_regressors + n_states, n_regressors + n_states)."""
    log_shares: Floats
    """The log of each state's share of the training rows: (n_states,)."""
    directions: tuple[int, ...]
    """In a file of format 1, each table's direction: 1 or -1 if the first state's evidence must rise or fall."""
    orientations: tuple[int, ...] | None = None
    """1 for each monotone table, whose regressors go as the first state's evidence, and else 0. Format 1 has none."""

    @classmethod
    def fit(cls, layout: TableLayout, tables: list[Floats], rows: TrainingSet, log_shares: Floats) -> Self:
        """Return the marginaliser of these tables of evidence, each (n_table_entries, n_states), over some rows."""
        is_monotone = [any(rows.columns[j].favoured_state is not None for j in each) for each in layout.members]
        positions, weights = layout.locate(rows.cells), rows.weights
        evidence = np.ascontiguousarray(layout.total(np.vstack(tables), positions))
        posterior = posteriors(evidence, log_shares, -np.inf)
        masses = layout.split(layout.scatter(positions, (weights * posterior).T))
        components = []
        for t, table in enumerate(tables):
            curves, shares = table, masses[t].sum(axis=1) / weights.sum()
            if is_monotone[t]:  # no mixture of its curves would be sure to keep their direction
                curves = _monotone_curves(layout, tables, t, rows)
                centred = curves - shares @ curves
                components.append((shares @ centred**2, centred))
                continue
            if t < len(layout.axes):
                curves = np.hstack([table, _marginal_evidence(layout.axes[t], masses[t], log_shares)])
            components.append(_principal_components(curves, shares))
        variances = np.sort(np.concatenate([[0.0], *(v for v, _ in components)]))
        floor = max(variances[-_MOST_REGRESSORS - 1 :][0], 1e-14)
        regressors = tuple(curves[:, v > floor] / np.sqrt(v[v > floor]) for v, curves in components)
        values = np.vstack([*(layout.read(t, each, positions) for t, each in enumerate(regressors)), evidence])
        means = values @ weights / weights.sum()
        scaled = (values - means[:, None]) * np.sqrt(weights / weights.sum())
        return cls(regressors, means, scaled @ scaled.T, log_shares, (0,) * len(tables), tuple(map(int, is_monotone)))

    def evidence(self, layout: TableLayout, cells: Floats, known: Flags) -> Floats:
        """Return the evidence, (n_states, n_rows), of the cells that are `known`. Both are (n_columns, n_rows)."""
        if layout not in self._curves:
            self._curves[layout] = Curves.of(
                layout, self._owners, [line for each in self.regressors for line in each.T]
            )
        values = self._curves[layout].read(layout, layout.locate(cells))
        evidence = np.zeros((len(self.log_shares), cells.shape[1]))
        for pattern, rows in patterns(known):
            slopes, intercepts, noise, correction = self._remembered(layout, pattern)
            if slopes.any():
                expected = intercepts[:, None] + np.einsum("rs,rn->sn", slopes, values[:, rows])
                evidence[:, rows] = self._averaged(expected, noise) - correction[:, None]
        return evidence

    def _remembered(self, layout: TableLayout, known: Flags) -> Regression:
        """Return `regression`. Cases that come one at a time mostly lack the same few columns."""
        if (found := self._regressions.get(pattern := known.tobytes())) is None:
            if len(self._regressions) * self._owners.size * self.log_shares.size > _FLOATS_REMEMBERED:
                self._regressions.clear()
            found = self._regressions[pattern] = self.regression(layout, known)
        return found

    @cached_property
    def _regressions(self) -> dict[bytes, Regression]:
        return {}

    @cached_property
    def _curves(self) -> dict[TableLayout, Curves]:
        """The regressors, as one kernel reads them."""
        return {}

    def regression(self, layout: TableLayout, known: Flags) -> Regression:
        """Return the regression on the columns that are `known`, (n_columns,).

        A monotone table's regressor that would slope the wrong way is not used. That happens where it stands in for an
        unknown column whose evidence runs the other way.
        """
        usable, rises, states = layout.readable(known)[self._owners], self.rises[self._owners], len(self.log_shares)
        cross, total = self.covariance[:-states, -states:], self.covariance[-states:, -states:]
        while True:
            used, slopes = np.flatnonzero(usable), np.zeros(cross.shape)
            slopes[used] = np.linalg.solve(self.covariance[used][:, used] + _RIDGE * np.eye(len(used)), cross[used])
            if not (wrong := rises * (slopes[:, 0] - slopes[:, 1]) < 0).any():
                break
            usable[wrong] = False
        variances = _gap_variances(total - slopes.T @ cross)
        # The average's error with nothing known fades with the variance left.
        unexplained = variances.sum() / max(_gap_variances(total).sum(), 1e-300) if len(used) else 1.0
        intercepts = self.means[-states:] - self.means[:-states] @ slopes
        return Regression(slopes, intercepts, np.sqrt(variances), unexplained * self.average_of_all)

    @cached_property
    def _owners(self) -> Ints:
        """The table of each regressor: (n_regressors,)."""
        return np.repeat(np.arange(len(self.regressors)), [each.shape[1] for each in self.regressors])

    @cached_property
    def rises(self) -> Floats:
        """The sign that each monotone table's slope must have, and 0 for the others: (n_tables,)."""
        if self.orientations is not None:
            return np.array(self.orientations, float)
        # A table's last knot comes before its missing and neutral entries.
        tables = zip(self.directions, self.regressors, strict=True)
        return np.array([direction and direction * (each[-3] - each[0]).sum() for direction, each in tables])

    @cached_property
    def average_of_all(self) -> Floats:
        """The averaged evidence when nothing is known, which would be 0 if the evidence were normal: (n_states,)."""
        states = len(self.log_shares)
        noise = np.sqrt(_gap_variances(self.covariance[-states:, -states:]))
        return self._averaged(self.means[-states:, None], noise)[:, 0]

    def _averaged(self, evidence: Floats, noise: Floats) -> Floats:
        """Return log E p(s) - log share, (n_states, n_rows), under normal `noise` in the gaps between states' evidence.

        Each pair of states is averaged by itself, by quadrature, which is exact for two.
        """
        log_odds = np.add(evidence, self.log_shares[:, None], order="C")
        return np.asarray(_averaged_logs(log_odds, noise, NODES, WEIGHTS) - self.log_shares[:, None])

    def is_valid(self, layout: TableLayout, states: int) -> bool:
        """Return whether arrays read from a file suit this layout and number of states."""
        size = sum(each.shape[-1] for each in self.regressors) + states
        tables = [(entries,) for entries in np.diff(layout.starts)]
        moments = self.means.shape, self.covariance.shape, self.log_shares.shape
        return (
            len(self.directions) == len(self.orientations or self.directions) == len(tables)
            and self.orientations != ()
            and [each.shape[:-1] for each in self.regressors] == tables
            and moments == ((size,), (size, size), (states,))
        )


@kernel
def _averaged_logs(log_odds: Floats, noise: Floats, nodes: Floats, weights: Floats) -> Floats:
    """Return log E p(s), (n_states, n_rows), from log odds of that shape and their `noise`, (n_states, n_states)."""
    states, rows = log_odds.shape
    sums, factors = np.ones((states, rows)), np.empty(len(nodes))
    for a in range(states):
        for b in range(a):
            for k in range(len(nodes)):
                factors[k] = np.exp(min(max(nodes[k] * noise[a, b], -_FARTHEST), _FARTHEST))
            for i in range(rows):
                odds = np.exp(min(max(log_odds[b, i] - log_odds[a, i], -_FARTHEST), _FARTHEST))
                of_a = of_b = 0.0  # the chance of each if the state is a or b, where b's odds are exp(gap + noise)
                for k in range(len(nodes)):
                    share = weights[k] / (1 + odds * factors[k])
                    of_a, of_b = of_a + share, of_b + share * (odds * factors[k])
                sums[a, i] += of_b / of_a
                sums[b, i] += of_a / of_b
    for s in range(states):
        for i in range(rows):
            sums[s, i] = -np.log(sums[s, i])
    return sums


def _gap_variances(covariance: Floats) -> Floats:
    """Return the variance of the difference of each two states' evidence: (n_states, n_states)."""
    return np.maximum(np.diag(covariance)[:, None] + np.diag(covariance) - 2 * covariance, 0)


def partial_dependence(layout: TableLayout, tables: Sequence[Floats], j: int, rows: TrainingSet) -> Floats:
    """Return the first of two states' mean log odds with number column j at each of its entries but the neutral one."""
    axis, rows = layout.axes[j], rows.sample(_ROWS_TO_AVERAGE)
    values = [*np.asarray(axis.knots), *axis.codes, np.nan]
    cells = np.tile(rows.cells, len(values))
    cells[j] = np.repeat(values, len(rows))
    log_odds = np.subtract(*layout.total(np.vstack(tables), layout.locate(cells))).reshape(len(values), -1)
    return np.asarray(np.average(log_odds, axis=1, weights=rows.weights))


def _monotone_curves(layout: TableLayout, tables: Sequence[Floats], t: int, rows: TrainingSet) -> Floats:
    """Return a monotone table's log odds; and for a column's own, what its shared tables add on average.

    Those may hold much of its effect, and are lost whenever their other columns are unknown.
    """
    own = tables[t][:, 0] - tables[t][:, 1]
    if not (t < len(layout.axes) and any(t in each for each in layout.members[len(layout.axes) :])):
        return own[:, None]
    shared = partial_dependence(layout, tables, t, rows) - own[:-1]
    return np.column_stack([own, np.append(shared, shared.mean())])


def _marginal_evidence(axis: Axis, mass: Floats, log_shares: Floats) -> Floats:
    """Return the evidence of one column by itself, from the posterior `mass` at each entry.

    Both are (n_table_entries, n_states).
    """
    # Numbers are pooled at a few knots, as in a pair table, and categories are not.
    at = np.arange(len(mass), dtype=float) if axis.knots is None else axis.coarse
    low, share = at.astype(int), (at % 1)[:, None]
    pooled = np.zeros((low.max() + 2, mass.shape[1]))
    np.add.at(pooled, low, (1 - share) * mass)
    np.add.at(pooled, low + 1, share * mass)
    logs = np.log(pooled + _SMOOTHING_ROWS * np.exp(log_shares)) - log_shares
    logs -= logs.mean(axis=1, keepdims=True)
    return np.asarray((1 - share) * logs[low] + share * logs[low + 1])


def _principal_components(curves: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Return the variances, (k,), and the curves, (n_table_entries, k), of the principal components.

    `shares` is the share of the rows at each entry.
    """
    centred = curves - shares @ curves
    variances, directions = np.linalg.eigh(centred.T @ (shares[:, None] * centred))
    return variances, centred @ directions
