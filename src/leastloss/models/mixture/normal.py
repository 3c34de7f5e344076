"""One multivariate normal, on rows that may have missing cells.

With precision Λ, a row's missing part m given the rest is normal, with covariance Λₘₘ⁻¹ and mean
-Λₘₘ⁻¹ (Λ r)ₘ, where r is its deviation from the mean with 0 for what is missing. So the work for a row
grows with what it lacks, and complete rows are one matrix product.
"""

from typing import NamedTuple

import numpy as np

from leastloss.arrays import Flags, Floats, Ints
from leastloss.threads import kernel


class Numbers(NamedTuple):
    """Rows by columns in standard units, and where they have gaps."""

    values: Floats
    """0 where missing."""
    present: Floats
    """1 or 0."""
    gappy: Ints
    """The rows with a missing cell, with those that lack the same cells together."""
    missing: Flags
    """Of those rows."""

    @classmethod
    def of(cls, standard: Floats) -> "Numbers":
        values = np.array(standard.T, order="C")
        missing = np.isnan(values)
        values[missing] = 0
        gappy = np.flatnonzero(missing.any(axis=1))
        gappy = gappy[np.lexsort(np.packbits(missing[gappy], axis=1).T)] if len(gappy) else gappy
        return cls(values, 1.0 - missing, gappy, missing[gappy])


class Normal(NamedTuple):
    mean: Floats
    precision: Floats
    log_height: float

    @classmethod
    def of(cls, mean: Floats, covariance: Floats) -> "Normal":
        return cls(
            mean, np.asarray(np.linalg.inv(covariance), float), -float(np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
        )

    def log_density(self, numbers: Numbers) -> Floats:
        """Of the cells that are present."""
        deviations = self._deviations(numbers)
        pulls = deviations @ self.precision
        found: Floats = self.log_height - np.einsum("ij,ij->i", deviations, pulls) / 2
        if len(numbers.gappy):
            found[numbers.gappy] += fill(self.precision, numbers.missing, pulls[numbers.gappy], np.zeros(0))[0]
        return found

    def moments(self, numbers: Numbers, weights: Floats) -> tuple[Floats, Floats]:
        """The expected Σ w r and Σ w r rᵀ, where r is a row's deviation from the mean."""
        deviations, unseen = self._deviations(numbers), np.zeros(self.precision.shape)
        if len(gappy := numbers.gappy):
            _, filled, unseen = fill(
                self.precision, numbers.missing, deviations[gappy] @ self.precision, weights[gappy]
            )
            deviations[gappy] += filled
        counting = np.flatnonzero(weights > 1e-12 * weights.max(initial=0))
        roots = np.sqrt(weights[counting])
        scaled = deviations[counting] * roots[:, None]
        return roots @ scaled, scaled.T @ scaled + unseen

    def _deviations(self, numbers: Numbers) -> Floats:
        deviations = numbers.values - self.mean
        if len(numbers.gappy):
            deviations *= numbers.present
        return deviations


@kernel
def fill(precision: Floats, missing: Flags, pulls: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Integrate out the missing cells of rows whose Λ r are `pulls`.

    Gives what that adds to each log density, the missing cells' expected deviations, and the sum of their
    covariances under the weights, if there are any.
    """
    gains, filled, unseen = np.zeros(len(pulls)), np.zeros(pulls.shape), np.zeros(precision.shape)
    at, inverse, log_volume = np.empty(0, np.int64), np.empty((0, 0)), 0.0
    for i in range(len(pulls)):
        is_new = i == 0
        for j in range(missing.shape[1]):
            is_new |= missing[i, j] != missing[i - 1, j]
        if is_new:
            at = np.flatnonzero(missing[i])
            inverse, log_determinant = _inverted(precision, at)
            log_volume = (len(at) * np.log(2 * np.pi) - log_determinant) / 2
        gains[i] = log_volume
        for a in range(len(at)):
            for b in range(len(at)):
                filled[i, at[a]] -= inverse[a, b] * pulls[i, at[b]]
                if len(weights):
                    unseen[at[a], at[b]] += weights[i] * inverse[a, b]
            gains[i] -= filled[i, at[a]] * pulls[i, at[a]] / 2
    return gains, filled, unseen


@kernel
def _inverted(matrix: Floats, at: Ints) -> tuple[Floats, float]:
    """The inverse and log determinant of a positive definite matrix's block, by Gauss–Jordan elimination.

    Blocks are mostly of one or two cells, where a call to LAPACK would cost fifty times the arithmetic.
    """
    size, log_determinant = len(at), 0.0
    block = np.empty((size, size))
    for a in range(size):
        for b in range(size):
            block[a, b] = matrix[at[a], at[b]]
    for k in range(size):
        pivot, block[k, k] = block[k, k], 1.0
        log_determinant += np.log(pivot)
        for b in range(size):
            block[k, b] /= pivot
        for a in range(size):
            if a != k:
                factor, block[a, k] = block[a, k], 0.0
                for b in range(size):
                    block[a, b] -= factor * block[k, b]
    return block, log_determinant
