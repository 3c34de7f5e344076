"""One case, worked through an observation at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from leastloss.arrays import Floats
from leastloss.errors import InputError, quoted
from leastloss.models.stated import History, Stated, repeated
from leastloss.policy.case import Case, Observation, as_rows
from leastloss.policy.reasons import Reasons, explain
from leastloss.policy.summary import Summary
from leastloss.policy.turns import Turn, turns
from leastloss.policy.worth import Worths, worths
from leastloss.theory.belief import Belief, log
from leastloss.theory.estimates import credible_interval, estimate
from leastloss.theory.kernels import posteriors
from leastloss.theory.review import act, verdicts, with_review

if TYPE_CHECKING:
    from leastloss.policy.policy import Policy

Scale = Literal["probability", "density", "relative"]


@dataclass(frozen=True)
class Step:
    """Bayes' rule for one observation: posterior = prior × likelihood / probability."""

    name: str
    value: str
    prior: Belief
    likelihood: dict[str, float]
    log_likelihood: dict[str, float]
    probability: float | None
    """Of the observation, given those before it. A learned model does not say."""
    posterior: Belief
    scale: Scale
    """What the likelihoods are. A learned model's are relative to the largest."""
    copy_chance: float | None
    """For a repeat, the chance assumed that it copies the first result."""


@dataclass(frozen=True)
class Answer(Worths, Summary):
    action: str
    posterior: Belief
    expected_loss: dict[str, float]
    """Of every action."""
    margin: float
    chance_of_error: float
    """That the action suits some other state and not the true one. A reject action never errs."""
    chance_likeliest_is_wrong: float
    reasons: Reasons | None
    """Of a learned model."""
    turns: tuple[Turn, ...]
    prior: Belief
    steps: tuple[Step, ...]
    unknown: tuple[str, ...]
    """The columns that were not given."""
    estimates: dict[str, float] | None
    """If the states are numbers: their mean, median and mode, and the ends of a 95% credible interval."""
    gains: bool
    notes: tuple[str, ...]


def ask(policy: "Policy", case: Case) -> Answer:
    table, is_learned = case.losses(policy), not isinstance(policy.model, Stated)
    history: dict[int, list[float]] = {}
    firsts: dict[int, Observation] = {}
    belief, evidence, steps = policy.prior, np.zeros(len(policy.states)), []
    for seen in case.observations:
        logs, scale = _likelihood(policy, history, list(firsts.values()), seen)
        evidence = evidence + logs
        posterior = _posterior(policy, evidence, seen)
        steps.append(_step(policy, seen, belief, logs, posterior, scale, seen.column in history))
        firsts.setdefault(seen.column, seen)
        history.setdefault(seen.column, []).append(seen.cell)
        belief = posterior
    action, expected_loss, margin = _decided(policy, belief, table)
    row = as_rows(policy, list(firsts.values()))
    (reasons,) = (
        explain(
            policy, case.row, row, belief.probabilities[:, None].copy(), table[:, :, None].copy(), np.array([action])
        )
        if is_learned
        else [None]
    )
    return Answer(
        **vars(worths(policy, belief, table, history, row)),
        action=policy.actions[action],
        posterior=belief,
        expected_loss=expected_loss,
        margin=margin,
        reasons=reasons,
        turns=turns(policy, belief, table, action),
        chance_of_error=_chance_of_error(policy, belief, table, action),
        chance_likeliest_is_wrong=math.fsum(p for state, p in belief.items() if state != belief.likeliest),
        prior=policy.prior,
        steps=tuple(steps),
        unknown=tuple(column.name for index, column in enumerate(policy.columns) if index not in history),
        estimates=None if is_learned else _estimates(belief),
        gains=policy.losses.sign < 0,
        notes=(*case.notes, *_queue_note(policy, action, expected_loss)),
    )


def _decided(policy: "Policy", belief: Belief, table: Floats) -> tuple[int, dict[str, float], float]:
    """By the kernels that decide a batch."""
    posterior, tables = belief.probabilities[:, None].copy(), table[:, :, None].copy()
    (action,), _, (margin,), _ = act(posterior, tables, policy.reviewer)
    if policy.reviewer is not None:
        table = with_review(posterior, tables, policy.reviewer.accuracy)[:, :, 0]
    return (
        int(action),
        dict(zip(policy.actions, (table @ belief.probabilities + 0.0).tolist(), strict=True)),
        float(margin),
    )


def _likelihood(
    policy: "Policy", history: History, firsts: Sequence[Observation], seen: Observation
) -> tuple[Floats, Scale]:
    model = policy.model
    if isinstance(model, Stated):
        scale: Scale = "probability" if model.part(seen.column).is_discrete else "density"
        return model.step(history, seen.column, seen.cell), scale
    if seen.column in history:
        logs = _learned_repeat(policy, history[seen.column][0], seen)
    else:
        logs = _evidence(policy, [*firsts, seen]) - _evidence(policy, firsts)
    return logs - logs.max(), "relative"


def _evidence(policy: "Policy", observations: Sequence[Observation]) -> Floats:
    if _needs_every_column(policy) and len(observations) < len(policy.columns):
        return np.zeros(len(policy.states))
    return policy.model.evidence(as_rows(policy, observations))[:, 0]


def _needs_every_column(policy: "Policy") -> bool:
    """Another library's classifier says nothing until the last column is in, and refuses a case without it."""
    return not policy.problem.is_stated and not isinstance(policy.problem.model, str)


def _learned_repeat(policy: "Policy", first: float, seen: Observation) -> Floats:
    """A fresh result says what the column says alone: p(x | s) = p(x) p(s | x) / p(s), by the training rows."""
    column, logs = policy.columns[seen.column], _evidence(policy, [seen])
    is_category = column.kind == "category" and seen.cell >= 0
    if is_category:
        shares = log(policy.counts / policy.counts.sum())
        logs = logs - np.logaddexp.reduce(logs + shares) + np.log(column.shares[int(seen.cell)])
    found = repeated(logs, policy.problem.copy_chance(column.name), seen.cell == first, is_category)
    if not np.isfinite(found).any():
        raise _impossible(policy, seen)
    return found


def _posterior(policy: "Policy", evidence: Floats, seen: Observation) -> Belief:
    prior, floor = policy.prior.logs, policy.model.least_log_odds
    if not np.isfinite(prior + evidence).any():
        raise _impossible(policy, seen)
    logs = (
        prior + evidence if floor == -np.inf else log(posteriors(evidence[:, None].copy(), prior.copy(), floor)[:, 0])
    )
    return Belief.from_logs(policy.states, logs)


def _impossible(policy: "Policy", seen: Observation) -> InputError:
    return InputError(
        f"{policy.problem.source}: {policy.columns[seen.column].name} = {quoted(seen.text)} is impossible under "
        "every state that is still possible. Check the value, its likelihood, and any probability of 0 or 1."
    )


def _step(
    policy: "Policy", seen: Observation, prior: Belief, logs: Floats, posterior: Belief, scale: Scale, is_repeat: bool
) -> Step:
    name = policy.columns[seen.column].name
    with np.errstate(over="ignore"):
        likelihood, probability = np.exp(logs), np.exp(np.logaddexp.reduce(prior.logs + logs))
    return Step(
        name=name,
        value=seen.text,
        prior=prior,
        likelihood=dict(zip(policy.states, likelihood.tolist(), strict=True)),
        log_likelihood=dict(zip(policy.states, logs.tolist(), strict=True)),
        probability=None if scale == "relative" else float(probability),
        posterior=posterior,
        scale=scale,
        copy_chance=policy.problem.copy_chance(name) if is_repeat else None,
    )


def _chance_of_error(policy: "Policy", belief: Belief, table: Floats, action: int) -> float:
    """Of review, that of the action which follows it."""
    errors = policy.errors(table)
    if policy.reviewer is None or action < len(table) - 1:
        return float(errors[action] @ belief.probabilities)
    joint = verdicts(len(belief), policy.reviewer.accuracy) * belief.probabilities
    return float((errors[(joint @ table[:-1].T).argmin(axis=1)] * joint).sum())


def _queue_note(policy: "Policy", action: int, expected_loss: dict[str, float]) -> list[str]:
    gain = expected_loss[policy.actions[action]] - expected_loss[policy.actions[-1]]
    if not policy.review_price or gain <= 0:
        return []
    return [
        f"Review would gain {gain:.3g}, but the queue is full: a place must gain more than {policy.review_price:.3g}."
    ]


def _estimates(belief: Belief) -> dict[str, float] | None:
    try:
        low, high = credible_interval(belief)
    except InputError:
        return None
    losses = {"mean": "squared", "median": "absolute", "mode": "all-or-nothing"}
    return {name: estimate(belief, loss) for name, loss in losses.items()} | {"low": low, "high": high}
