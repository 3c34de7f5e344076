"""A fitted mixture per state."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastloss.models.base import Component, Part
from leastloss.models.mixture.normal import Normal, NumberCells
from leastloss.models.preprocessing import CategoryCoder, Standardiser, add_levels, level_variances, log_chances
from leastloss.models.statistics.bins import ValueBins
from leastloss.tables import Column, Features
from leastloss.utils import Flags, Floats, Ints, logsumexp

_FARTHEST_MEAN = 1e30  # in standard units, so that no square overflows


@dataclass(frozen=True, eq=False)
class Components:
    """One state's density: Σ over components of share × normal(numbers) × Π chance(level)."""

    shares: Floats
    """The mixing weights: (n_components,)."""
    means: Floats
    """The means, in standard units: (n_components, n_numbers)."""
    covariances: Floats
    """The covariances, in standard units: (n_components, n_numbers, n_numbers)."""
    chances: Floats
    """The probability of each level within its column: (n_components, n_levels)."""

    @cached_property
    def normals(self) -> list[Normal]:
        return Normal.each(self.means, self.covariances)

    def only(self, kept: Flags) -> "Components":
        """Return the marginal density of the `kept` numbers, (n_numbers,), and of all levels."""
        return Components(self.shares, self.means[:, kept], self.covariances[:, kept][:, :, kept], self.chances)

    def log_joint(self, numbers: NumberCells, codes: Ints) -> Floats:
        """Return log share + log density, (n_components, n_rows). `codes` is (n_coded_columns, n_rows)."""
        joint = np.array([normal.log_density(numbers) for normal in self.normals]) + np.log(self.shares)[:, None]
        if len(codes):
            add_levels(log_chances(self.chances), codes, joint)
        return np.asarray(joint)

    def log_density(self, numbers: NumberCells, codes: Ints) -> Floats:
        """Return the log density of each row's present cells: (n_rows,)."""
        joint = self.log_joint(numbers, codes)
        return joint[0] if len(joint) == 1 else logsumexp(joint)

    def variances(self, numbers: NumberCells, codes: Ints, count: float) -> Floats:
        """Return the variance of `log_density`, (n_rows,), if the state had `count` rows in training.

        Each component's is weighted by its responsibility. That is right where they lie apart; and where they overlap
        it is right on average, as the mean is then still the number of parameters over that of rows. Where only
        the missing cells would tell components apart, it errs on the high side.
        """
        joint, rows = self.log_joint(numbers, codes), self.shares * count + 1
        own = np.array([normal.variances(numbers) for normal in self.normals]) + 1 - self.shares[:, None]
        own /= rows[:, None]
        add_levels(level_variances(self.chances, rows), codes, own)
        return np.asarray((np.exp(joint - logsumexp(joint)) * own).sum(axis=0))


@dataclass(frozen=True, eq=False)
class Mixture(Part):
    """A mixture density for each state. Missing and unknown cells are marginalised exactly."""

    scaler: Standardiser
    coder: CategoryCoder
    states: tuple[Components, ...]

    def evidence(self, features: Features) -> Floats:
        standard, codes, states = self.standard(features), self.coder.codes(features), self.states
        if features.known is not None:
            kept = features.known[self.scaler.columns]
            standard, states = standard[kept], tuple(each.only(kept) for each in states)
        numbers = NumberCells.of(standard)
        return np.array([each.log_density(numbers, codes) for each in states])

    def standard(self, features: Features) -> Floats:
        """Return the cells that the normals read, in standard units: (n_numbers, n_rows)."""
        return self.scaler(self.coder.numbers(features.cells))

    def variances(self, features: Features, counts: Floats) -> Floats:
        numbers, codes = NumberCells.of(self.standard(features)), self.coder.codes(features)
        own = np.array([each.variances(numbers, codes, n) for each, n in zip(self.states, counts, strict=True)])
        return own + self.coder.unseen_variances(features)

    def unseen_is_evidence(self, column: int) -> bool:
        return column in self.coder.open_columns

    def components(self, columns: Sequence[Column], states: Sequence[str]) -> Iterator[Component]:
        scaler, names = self.scaler, [columns[j].name for j in self.scaler.columns]
        for state, density in zip(states, self.states, strict=True):
            for m in np.argsort(-density.shares, kind="stable"):
                sds = np.sqrt(np.diag(density.covariances[m]))
                yield Component(
                    state=state,
                    share=float(density.shares[m]),
                    means=dict(zip(names, (scaler.centres + scaler.spreads * density.means[m]).tolist(), strict=True)),
                    sds=dict(zip(names, (scaler.spreads * sds).tolist(), strict=True)),
                    correlations=(density.covariances[m] / np.outer(sds, sds)).tolist(),
                    chances={
                        column.name: dict(zip(labels, density.chances[m, start:].tolist(), strict=False))
                        for j, (column, start) in enumerate(zip(columns, self.coder.starts, strict=False))
                        if (labels := self._labels(j, column))
                    },
                )

    def _labels(self, j: int, column: Column) -> tuple[str, ...]:
        """Return the name of each of column j's categories, bins and codes."""
        if j in self.coder.bins:
            return *self.coder.bins[j].labels(column), *map(column.format_value, column.codes)
        if not (column.codes and column.quantiles):
            return column.categories
        values = ValueBins(column.quantiles[:1], column.quantiles[-1:], 0)
        return *values.labels(column), *map(column.format_value, column.codes)

    def is_valid(self, columns: Sequence[Column], states: int) -> bool:
        size, width = self.scaler.columns.size, len(self.coder.categories)
        return (
            self.scaler.is_valid(width)
            and self.coder.is_valid(columns)
            and len(self.states) == states
            and all(
                (each.shares.shape, each.means.shape, each.covariances.shape, each.chances.shape)
                == ((count := each.shares.size,), (count, size), (count, size, size), (count, self.coder.starts[-1]))
                and count > 0
                and (each.shares > 0).all()
                and (np.abs(each.means) < _FARTHEST_MEAN).all()
                and (np.linalg.eigvalsh(each.covariances) > 0).all()
                for each in self.states
            )
        )
