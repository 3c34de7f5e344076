"""The odds of two states as a score in points, on the scale that lenders use."""

import math
from dataclasses import dataclass, fields

import numpy as np

from leastloss.policy.core import PolicyBase, PolicyCore
from leastloss.problem import entries
from leastloss.utils import Floats, InputError, Message

_LARGEST = 1e9


@dataclass(frozen=True)
class ScoreScale:
    """The scale of a score: score = points + pdo × log₂(the odds against the rarer state / odds).

    Parameters
    ----------
    points : float
        The score of a case whose odds are `odds`.
    odds : float
        How many cases of the commoner state there are to one of the rarer, at that score.
    pdo : float
        The points that double the odds.

    Examples
    --------
    >>> scale = ll.ScoreScale(points=500, odds=20, pdo=40)
    >>> ll.Policy.load("credit.policy").decide("applicants.csv", score=scale).columns
    ['row', 'action', 'expected_loss', 'margin', 'p_bad', 'p_good', 'score', 'note']
    """

    points: float = 600.0
    odds: float = 50.0
    pdo: float = 20.0

    def __post_init__(self) -> None:
        for name in (each.name for each in fields(self)):
            value, least = entries.amount(getattr(self, name), name), -_LARGEST if name == "points" else 0.0
            if not least < value < _LARGEST:
                raise InputError(
                    "bad_value", "{name} is {value:g}. Give a number above {least:,.0f} and below {most:,.0f}."
                ).format(name=name, value=value, least=least, most=_LARGEST)
            object.__setattr__(self, name, value)


def points_per_log_odds(scale: ScoreScale) -> float:
    """Return the points that one unit of natural log odds is worth."""
    return scale.pdo / math.log(2)


def score_of(scale: ScoreScale, safer: Floats | float, rarer: Floats | float) -> Floats:
    """Return the score at these chances of the two states. It is infinite where one of them is 0."""
    with np.errstate(divide="ignore"):
        return np.asarray(scale.points + scale.pdo * (np.log2(safer) - np.log2(rarer) - math.log2(scale.odds)))


def scores(policy: PolicyCore, posterior: Floats, scale: ScoreScale) -> Floats:
    """Return each row's score, (n_rows,), from its posterior, (2, n_rows)."""
    return score_of(scale, posterior[1 - policy.rare_state], posterior[policy.rare_state])


def requested_scale(policy: PolicyBase, score: object) -> ScoreScale | None:
    """Return the scale that the argument `score` asks for, if any, and refuse a policy that has no score."""
    if not isinstance(score, bool | ScoreScale):
        raise InputError("bad_value", "score is {score!r}. Give True, False or an ll.ScoreScale.").format(score=score)
    if not score:
        return None
    policy.problem.check_has_no_numbers("--score")
    if len(policy.states) != 2:
        raise InputError(
            "unsupported",
            "{source}: a score gives the odds of two states, and this policy has {count:,}. Use the chances instead.",
        ).format(source=policy.problem.source, count=len(policy.states))
    return ScoreScale() if score is True else score


def scale_in_words(policy: PolicyCore, scale: ScoreScale) -> Message:
    """Return a sentence that says what a score means."""
    return Message(
        "A score of {points:g} means odds of {odds:g} {safer!r} to 1 {rarer!r}, and each {pdo:g} points double them.",
        points=scale.points,
        odds=scale.odds,
        safer=policy.states[1 - policy.rare_state],
        rarer=policy.states[policy.rare_state],
        pdo=scale.pdo,
    )
