"""Which cases are old enough to judge: those of which periods, and of which actions.

Bad outcomes often come sooner than good ones, so a young period's known outcomes are no fair sample of it. And a
declined case may never have one. Where the data cannot tell a late outcome from a changed rate, `wait` settles it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastloss.evaluation.selection import default_states
from leastloss.monitoring.totals import OutcomeTotals
from leastloss.policy.core import PolicyBase
from leastloss.utils import Flags, Floats, Message

_NEARLY, _COMPLETE = 0.95, 0.9  # of the usual share with an outcome; and as a share of all cases
_SELDOM_KNOWN = 0.25  # of the best-known action's share. The few such outcomes are of exceptions
_ENOUGH_ROWS, _Z = 300, 2.5
_SKEWED, _FALLEN, _RECOVERED, _ENOUGH_EVENTS = 1.3, 0.35, 0.9, 8


def without_defaults(policy: PolicyBase, periods: list[OutcomeTotals]) -> tuple[list[OutcomeTotals], list[Message]]:
    """Return the totals with no outcome known for an action whose states are a mere default, and notes on that."""
    if not policy.states or policy.problem.choice:
        return periods, []
    happened, promised = np.sum([(each.happened, each.promised) for each in periods], axis=0)
    found = default_states(policy, happened, promised)
    is_real = ~np.isin(np.arange(len(policy.actions)), list(found))
    return [replace(each, known=each.known * is_real) for each in periods], list(found.values())


def judged_cases(
    periods: Sequence[OutcomeTotals], is_old: Flags | None, states: Sequence[str]
) -> tuple[Flags, list[Message]]:
    """Return whether to judge each period's cases of each action, (n_periods, n_groups), and notes on why not.

    `is_old`, (n_periods,), says which periods have had the time that the user gives. Without it, a period is old
    enough once as many of its cases have outcomes as any period's have.
    """
    rows, cases, known = (np.array([getattr(each, name) for each in periods]) for name in ("rows", "cases", "known"))
    rows = rows if is_old is None else rows * is_old[:, None]
    have = rows * known / np.maximum(cases, 1e-300)
    width = int(np.ceil(_ENOUGH_ROWS / max(np.median([each.rows.sum() for each in periods]), 1)))
    usual = np.max([_least_share(have, rows, width * each).max(axis=0) for each in (1, 3, 6)], axis=0)
    overall = have.sum(axis=0) / np.maximum(rows.sum(axis=0), 1)
    judged = (have > 0) & ((usual >= _SELDOM_KNOWN * usual.max()) | (overall >= _COMPLETE))
    if is_old is None:
        near, total = _around(have, width), np.maximum(_around(rows, width), 1)
        judged &= near / total + _Z * np.sqrt(usual * (1 - usual) / total) >= _NEARLY * usual
    if not judged.any():
        return judged, []
    # On the scale of rows, as weights need not be counts.
    scale = judged * rows / np.maximum(cases, 1e-300)
    happened, promised, mass = (
        np.einsum("peg,pg->pe", np.array([getattr(each, name) for each in periods]), scale)
        for name in ("happened", "promised", "mass")
    )
    if states and np.count_nonzero(happened.sum(axis=0)) == 1 and _is_unlikely_alone(happened, promised):
        return judged & False, [_only_one_state(states[happened.sum(axis=0).argmax()])]
    if is_old is not None:
        return judged, []
    oldest = np.flatnonzero(judged.any(axis=1))
    oldest = oldest[: max(len(oldest) // 3, 1)]
    came, due, due_in_all = (each[oldest].sum(axis=0) for each in (happened, promised, mass))
    if _may_be_early(came, due, due_in_all, (have * judged)[oldest].sum(), (rows * judged)[oldest].sum()):
        return judged & False, [_PARTIAL]
    if len(states) == 2 and (first := _start_of_fall(happened, promised, rare := promised.sum(axis=0).argmin())) >= 0:
        judged[first:] = False
        return judged, [_fallen(states[rare], len(periods) - first)]
    return judged, []


def _around(values: Floats, width: int) -> Floats:
    """Return the sum over about `width` periods around each. Both are (n_periods, n_groups)."""
    running, places = np.vstack([np.zeros(values.shape[1]), values.cumsum(axis=0)]), np.arange(len(values))
    ends = (places + width // 2 + 1).clip(max=len(values))
    return np.asarray(running[ends] - running[(places - (width - 1) // 2).clip(0)])


def _least_share(have: Floats, rows: Floats, width: int) -> Floats:
    """Return Wilson's lower bound on the share of rows that have an outcome, around each period."""
    have, rows = _around(have, width).clip(0), np.maximum(_around(rows, width), 1)
    root = np.sqrt((have * (1 - have / rows)).clip(0) + _Z**2 / 4)
    return np.asarray(((have + _Z**2 / 2 - _Z * root) / (rows + _Z**2)).clip(0, 1))


def _is_unlikely_alone(happened: Floats, promised: Floats) -> bool:
    """Return whether the beliefs had expected many outcomes of the states that never came."""
    return bool(promised[:, happened.sum(axis=0) == 0].sum() >= _ENOUGH_EVENTS)


def _may_be_early(happened: Floats, promised: Floats, mass: Floats, known: float, rows: float) -> bool:
    """Return whether some event, or its absence, is too common among the known outcomes, but not among all the rows.

    The arrays are (n_events,). `mass` is what was promised of all `rows`, of which `known` have an outcome.
    """
    if known >= _COMPLETE * rows:
        return False
    happened, promised = (np.append(each, known - each) for each in (happened, promised))
    mass, spread = np.append(mass, rows - mass), np.sqrt((promised * (1 - promised / known)).clip(0))
    is_common = happened * (known - promised) > _SKEWED * promised * (known - happened)
    return bool((is_common & (happened - promised > _Z * spread) & (happened < 1.1 * mass + _Z * spread)).any())


def _start_of_fall(happened: Floats, promised: Floats, rare: np.intp) -> int:
    """Return the period from which the rare state falls to almost nothing by the end, or -1."""
    came, due = (each[::-1, rare].cumsum() for each in (happened, promised))
    last = int(np.searchsorted(due, _ENOUGH_EVENTS))
    if last == len(due) or came[last] >= _FALLEN * due[last]:
        return -1
    return len(due) - 1 - int((_RECOVERED * due - came).argmax())


_PARTIAL = Message(
    "No case is judged. Even the oldest periods lack many outcomes, and those that they have lean one way, as if one "
    "kind came sooner. If they are a fair sample, add --wait with the time that an outcome takes."
)


def _only_one_state(state: str) -> Message:
    return Message(
        "No case is judged, as every outcome is {state!r}. Give the other states too, and add --wait with the time "
        "that an outcome takes.",
        state=state,
    )


def _fallen(state: str, count: int) -> Message:
    return Message(
        "The rate of {state!r} falls to almost nothing at the end, as it does if outcomes have not had time to come. "
        "So judging stops {count:# period} early. To settle it, add --wait with the time that an outcome takes.",
        state=state,
        count=count,
    )
