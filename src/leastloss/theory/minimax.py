"""The least favourable prior: the one whose Bayes rule has the least risk in its worst state.

The Bayes risk of a prior p is the least p · R over all rules, where R holds a rule's risk in each state. So it is
concave in p, and no rule's worst case is below it. At its peak the two meet, if ties may be settled by lot.
"""

from collections.abc import Callable

import numpy as np

from leastloss.utils import Floats

Risks = Callable[[Floats], Floats]
"""A function from a prior to its Bayes rule's risk in each state, which is never negative. Both are (n_states,)."""

_LEAST_CHANCE = 1e-9  # no state is ruled out, so that any result can be acted on
_WIDEST_LOG_ODDS = 600.0
_NUDGE = 1e-7  # far more than the rounding that makes a tie, and less than is ever printed
_SETTLED, _SAME, _NOISE = 1e-10, 1e-5, 0.01  # as shares of the worst risk
_MOST_CUTS, _MOST_NUDGES = 400, 200


def least_favourable_prior(risks: Risks, states: int) -> Floats:
    """Return the prior of greatest Bayes risk, (n_states,), nudged so that ties fall where the worst case is least."""
    tried = list[tuple[Floats, Floats]]()

    def recorded(prior: Floats) -> Floats:
        tried.append((prior, risks(prior)))
        return tried[-1][1]

    peak = _peak_of_two(recorded) if states == 2 else _peak(recorded, states)
    # A slight step towards a prior that was tried keeps the peak, and prefers that prior's rule among those that tie.
    rng, own = np.random.default_rng(0), risks(peak)
    near = sorted(tried, key=lambda each: float(peak @ each[1]))[: 2 * states * (states > 2)]
    moves = [*((prior - peak) / np.abs(prior / peak - 1).max().clip(1) for prior, _ in near)]
    moves += [sign * peak * line for line in np.eye(states) for sign in (1, -1)]
    moves += list(peak * rng.normal(size=(16 * (states - 2), states)))
    priors = [_normalised(peak * (1 + _NUDGE * rng.random(states) / 10) + _NUDGE * m) for m in moves[:_MOST_NUDGES]]
    found = np.array([risks(prior) for prior in priors])
    if np.abs(found - own).max() <= _SAME * own.max():
        return peak
    return priors[int(np.lexsort((found.sum(axis=1), found.max(axis=1)))[0])]


def _normalised(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum())


def _peak_of_two(risks: Risks) -> Floats:
    """Return the prior at which the worse of two states changes. Their gap in risk is the slope of the Bayes risk."""
    from scipy.optimize import brentq

    def prior(log_odds: float) -> Floats:
        return _normalised(np.exp([-log_odds / 2, log_odds / 2]))

    def slope(log_odds: float) -> float:
        first, second = risks(prior(log_odds))
        return 0.0 if abs(second - first) <= _SETTLED * first else float(second - first)

    if not (side := np.sign(slope(0))):
        return prior(0)
    for end in (3, -np.log(_LEAST_CHANCE), _WIDEST_LOG_ODDS):
        if side * slope(side * end) < 0:
            return prior(brentq(slope, 0, side * end, xtol=_SETTLED, maxiter=200, disp=False))
    return prior(-side * np.log(_LEAST_CHANCE))


def _peak(risks: Risks, states: int) -> Floats:
    """Return the prior of greatest Bayes risk, by Kelley's cutting planes.

    Each rule that has been found bounds the Bayes risk from above. A linear programme finds the peak of those bounds,
    and the Bayes rule there adds another. That ends exactly if the rules are few. If the peak is smooth, it is then
    placed more finely, as the prior under which the states that matter have equal risks. That takes wide
    differences, which see past the noise in simulated risks.
    """
    from scipy.optimize import fsolve, linprog

    best = np.full(states, 1 / states)
    lines = [risks(best)]
    least, bound = float(best @ lines[0]), np.inf
    for _ in range(_MOST_CUTS):
        unit = max(least, 1e-12 * float(np.max(lines))) or 1
        solution = linprog(
            np.append(np.zeros(states), -1),
            A_ub=np.column_stack([-np.array(lines) / unit, np.ones(len(lines))]),
            b_ub=np.zeros(len(lines)),
            A_eq=[[1.0] * states + [0.0]],
            b_eq=[1.0],
            bounds=[(_LEAST_CHANCE, 1)] * states + [(0, None)],
            options={"primal_feasibility_tolerance": _SETTLED, "dual_feasibility_tolerance": _SETTLED},
        )
        if solution.x is None:
            break
        prior = _normalised(solution.x[:-1].clip(_LEAST_CHANCE))
        bound = float(np.min(np.array(lines) @ prior))
        lines.append(risks(prior))
        if (value := float(prior @ lines[-1])) > least:
            best, least = prior, value
        if bound - least <= _SETTLED * least:
            break
    first, *others = np.flatnonzero(best > 100 * _LEAST_CHANCE).tolist()

    def moved(factors: Floats) -> Floats:
        weights = best.copy()
        weights[others] *= np.exp(np.clip(factors - 1, -1, 1))
        return _normalised(weights)

    def gaps(factors: Floats) -> Floats:
        found = risks(moved(factors))
        return np.asarray(found[others] - found[first])

    if others:
        most = min(4 * states + 10, _MOST_CUTS)
        level = moved(fsolve(gaps, np.ones(len(others)), full_output=True, maxfev=most, epsfcn=1e-3)[0])
        found = risks(level)
        is_noisy = bound < least * (1 - _NUDGE)  # exact bounds are never below a Bayes risk
        is_peak = level @ found >= least * (1 - (_NOISE if is_noisy else _NUDGE))
        if is_peak and found.max() < risks(best).max():
            return level
    return best
