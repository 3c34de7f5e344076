"""The equations of the boundaries between actions, where several numbers are observed and all are normal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from leastloss.explain.thresholds import DecisionRule
from leastloss.policy.core import PolicyCore
from leastloss.theory.distributions import MultivariateNormal
from leastloss.theory.loss_table import LossTable
from leastloss.theory.quadratic_form import log_ratio
from leastloss.theory.risk import as_normals
from leastloss.utils import Floats

_MOST_COLUMNS, _MOST_ACTIONS = 10, 6
_ROUNDING = 1e-11  # the effect on the log odds, across the states' spread, below which a term is 0
_MISPRINT = 0.005  # the most by which rounding the printed coefficients may move the log odds


@dataclass(frozen=True)
class Monomial:
    """A coefficient times the product of no, one or two columns."""

    coefficient: float
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Equation:
    """A boundary, on which `solved_for` equals the sum of the `terms`, and above which `action` beats `other`.

    Where no column can be solved for, the sum is 0 on the boundary, and `action` beats `other` where it is greater.
    """

    action: str
    other: str
    solved_for: str | None
    terms: tuple[Monomial, ...]
    text: str


def equations(policy: PolicyCore, losses: LossTable, rule: DecisionRule, columns: list[int]) -> tuple[Equation, ...]:
    """Return the boundaries over these columns, or none unless they are a few stated normals."""
    if (likelihoods := policy.model.likelihoods) is None or not 2 <= len(columns) <= _MOST_COLUMNS:
        return ()
    prospects = likelihoods.predictive({}, columns)
    if (parts := as_normals([observable for ((_, observable),) in prospects.values() if observable])) is None:
        return ()
    from scipy.linalg import block_diag

    covariances = [block_diag(*blocks) for blocks in zip(*(each.covariances for each in parts), strict=True)]
    normals = MultivariateNormal(np.hstack([each.means for each in parts]), np.array(covariances))
    names, prior = [policy.columns[j].name for measured in prospects for j in measured], policy.prior.logs
    found = (
        _equation(normals, names, (action, other), (state, rival), prior[state] - prior[rival] - log_odds)
        for action, other, state, rival, log_odds in _thresholds(policy, losses, rule)
        if np.isfinite(prior[[state, rival]]).all()
    )
    return tuple(filter(None, found))


def _thresholds(
    policy: PolicyCore, losses: LossTable, rule: DecisionRule
) -> Iterator[tuple[str, str, int, int, float]]:
    """Yield two actions, two states, and the log odds of those states above which the first action beats the second.

    Where more states bear on the choice between two actions, their boundary is no quadratic, and is passed over.
    """
    for below, above in pairwise(rule.spans):
        if 0 < above.low < 1:
            rare = policy.rare_state
            yield above.action, below.action, rare, 1 - rare, np.log(above.low / (1 - above.low))
    lines = zip(policy.actions, losses.without_review().plans().priced[:, :, 0], strict=False)
    viable = {name: line for name, line in lines if name not in rule.never_best}
    for action, other in combinations(viable, 2) if rule.state is None and len(viable) <= _MOST_ACTIONS else ():
        gaps = viable[action] - viable[other]
        if (gaps < 0).sum() == (gaps > 0).sum() == 1:
            yield action, other, int(gaps.argmin()), int(gaps.argmax()), np.log(-gaps.max() / gaps.min())


def _equation(
    normals: MultivariateNormal, names: Sequence[str], actions: tuple[str, str], states: tuple[int, int], shift: float
) -> Equation | None:
    """Return the boundary on which the log likelihood ratio of two states is -`shift`, or None if it never is."""
    count, means = len(names), normals.means[list(states)]
    sds = np.sqrt(np.diagonal(normals.covariances[list(states)], axis1=1, axis2=2)).max(axis=0)
    a, b, c = log_ratio(normals, *states, means.mean(axis=0), np.diag(sds))
    a, b = (np.where(np.abs(each) > _ROUNDING, each, 0) for each in (a, b))
    if not _changes_sign(a, b, c + shift):
        return None
    # From standard units about the middle, z = (x - middle) / sd, back to the user's own.
    middle, a, b = means.mean(axis=0), a / np.outer(sds, sds), b / sds
    pairs = [(i, j) for i in range(count) for j in range(i, count)]
    products: list[tuple[int, ...]] = [(), *((i,) for i in range(count)), *pairs]
    constant = c + shift - b @ middle + middle @ a @ middle
    values = np.array([constant, *(b - 2 * a @ middle), *(a[i, j] * (1 + (i != j)) for i, j in pairs)])
    reach = np.abs(means).max(axis=0) + 3 * sds
    sizes = np.array([reach[list(each)].prod() for each in products])
    values[np.abs(values) * sizes < _ROUNDING] = 0
    solvable = [i for i in range(count) if values[1 + i] and not a[i].any()]
    solved_for, unit = None, 1.0
    if solvable:
        solved_for, unit, values[1 + solvable[-1]] = names[solvable[-1]], -values[1 + solvable[-1]], 0
    values /= unit
    for digits in range(4, 18):
        rounded = np.array([float(f"{value:.{digits}g}") for value in values])
        if np.abs((rounded - values) * unit) @ sizes < _MISPRINT:
            break
    terms = tuple(
        Monomial(x, tuple(names[i] for i in each)) for x, each in zip(values.tolist(), products, strict=True) if x
    )
    text = f"{solved_for} = {_sum(terms, digits)}" if solved_for else f"{_sum(terms, digits)} = 0"
    action, other = actions[::-1] if solved_for and unit > 0 else actions
    return Equation(action, other, solved_for, terms, text)


def _changes_sign(a: Floats, b: Floats, c: float) -> bool:
    """Return whether zᵀ A z + bᵀ z + c takes both signs. A is (n, n), and b is (n,)."""
    squares, axes = np.linalg.eigh(a)
    slopes, is_flat = axes.T @ b, np.abs(squares) <= _ROUNDING
    if (np.abs(slopes[is_flat]) > _ROUNDING).any():
        return True
    squares, slopes = squares[~is_flat], slopes[~is_flat]
    return {-1, 1} <= {*np.sign(squares), np.sign(c - (slopes**2 / (4 * squares)).sum())}


def _sum(terms: Sequence[Monomial], digits: int) -> str:
    """Return the terms as a sum, with coefficients of this many significant digits."""
    text = ""
    for term in terms:
        is_square = len(term.columns) > len(set(term.columns))
        product, size = term.columns[0] + "²" if is_square else " × ".join(term.columns), abs(term.coefficient)
        factor = f"{size:.{digits}g}"
        sign = (" − " if text else "−") if term.coefficient < 0 else " + " * bool(text)
        text += sign + (product if product and factor == "1" else f"{factor} {product}".rstrip())
    return text or "0"
