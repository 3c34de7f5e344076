"""The belief about one case: at the end, and after each observation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from leastloss.models.base import Likelihoods
from leastloss.models.stated import repeat_logs
from leastloss.policy.case import Case, Observation, as_features
from leastloss.policy.core import PolicyCore
from leastloss.policy.intervals import uncertainty_of
from leastloss.theory.bayes_rule import posteriors
from leastloss.theory.belief import Belief, log
from leastloss.theory.uncertainty import EvidenceUncertainty
from leastloss.utils import Floats, InputError

Scale = Literal["probability", "density", "relative"]


@dataclass(frozen=True)
class BeliefUpdate:
    """Bayes' rule for one observation: posterior = prior × likelihood / probability."""

    name: str
    value: str
    prior: Belief
    likelihood: dict[str, float]
    log_likelihood: dict[str, float]
    probability: float | None
    """The probability or density of the observation, given those before it. A learned model does not say."""
    posterior: Belief
    scale: Scale
    """The scale of the likelihoods. A learned model's are relative to the largest."""
    copy_chance: float | None
    """The chance assumed that a repeat copies the first result. None for a first result."""
    shares_rates: bool
    """Whether it is a repeat whose rates come from counts, so that the earlier results bear on its likelihood."""


def final_belief(policy: PolicyCore, case: Case) -> Belief:
    """Return the posterior after all of a case's observations, and refuse a case that is impossible.

    Only stated likelihoods need to be gone through in order.
    """
    if likelihoods := policy.model.likelihoods:
        return [policy.prior, *(posterior for *_, posterior in _stated_steps(policy, likelihoods, case))][-1]
    evidence = policy.model.evidence(case.features())
    for repeat in case.repeats:
        evidence = evidence + _repeat_evidence(policy, case.first_cells[repeat.column], repeat)[:, None]
    return _posterior(policy, evidence) if case.first_cells else policy.prior


def final_uncertainty(policy: PolicyCore, case: Case) -> EvidenceUncertainty | None:
    """Return the error of the log posterior after all of a case's observations, or None if the model cannot tell."""
    total = uncertainty_of(policy, case.features())
    for repeat in case.repeats:  # each is as unsure as if it were no copy
        fresh = policy.model.uncertainty(as_features(policy, [repeat]), policy.counts)
        total = total and fresh and total.plus(fresh)
    return total


def belief_updates(policy: PolicyCore, case: Case) -> Iterator[BeliefUpdate]:
    """Yield the update of the belief by each of a case's observations, in the order given."""
    likelihoods, prior, observed = policy.model.likelihoods, policy.prior, set[int]()
    steps = _stated_steps(policy, likelihoods, case) if likelihoods else _learned_steps(policy, case)
    counted = {name for name, each in policy.problem.likelihoods.items() if each.is_counted}
    for (column, _, text), (logs, scale, posterior) in zip(case.observations, steps, strict=True):
        name = policy.columns[column].name
        with np.errstate(over="ignore"):
            likelihood, probability = np.exp(logs), np.exp(np.logaddexp.reduce(prior.logs + logs))
        yield BeliefUpdate(
            name=name,
            value=text,
            prior=prior,
            likelihood=dict(zip(policy.states, likelihood.tolist(), strict=True)),
            log_likelihood=dict(zip(policy.states, logs.tolist(), strict=True)),
            probability=None if scale == "relative" else float(probability),
            posterior=posterior,
            scale=scale,
            copy_chance=policy.problem.copy_chance(name) if column in observed else None,
            shares_rates=column in observed and name in counted,
        )
        prior = posterior
        observed.add(column)


def _stated_steps(policy: PolicyCore, likelihoods: Likelihoods, case: Case) -> Iterator[tuple[Floats, Scale, Belief]]:
    """Yield each observation's stated log likelihoods (n_states,), their scale, and the posterior after it."""
    history: dict[int, list[float]] = {}
    evidence = np.zeros(len(policy.states))
    for observation in case.observations:
        evidence = evidence + (logs := likelihoods.log_likelihood(history, observation.column, observation.cell))
        if not np.isfinite(joint := policy.prior.logs + evidence).any():
            raise _impossible(policy, observation)
        history.setdefault(observation.column, []).append(observation.cell)
        scale: Scale = "probability" if likelihoods.marginal(observation.column).is_discrete else "density"
        yield logs, scale, Belief.from_logs(policy.states, joint)


def _learned_steps(policy: PolicyCore, case: Case) -> Iterator[tuple[Floats, Scale, Belief]]:
    """Yield each observation's learned evidence (n_states,), its scale, and the posterior after it.

    The evidence of a column's first result is what it adds to that of the first results before it.
    """
    firsts: dict[int, Observation] = {}
    of_firsts = of_repeats = np.zeros(len(policy.states))
    for observation in case.observations:
        if observation.column in firsts:
            of_repeats = of_repeats + (logs := _repeat_evidence(policy, firsts[observation.column].cell, observation))
        else:
            firsts[observation.column] = observation
            before, of_firsts = of_firsts, _evidence(policy, list(firsts.values()))
            logs = of_firsts - before
        yield logs - logs.max(), "relative", _posterior(policy, (of_firsts + of_repeats)[:, None])


def _evidence(policy: PolicyCore, observations: Sequence[Observation]) -> Floats:
    """Return the evidence of these observations alone: (n_states,). It is 0 if the model needs further columns."""
    if not policy.problem.model_spec.marginalises and len(observations) < len(policy.columns):
        return np.zeros(len(policy.states))
    return policy.model.evidence(as_features(policy, observations))[:, 0]


def _repeat_evidence(policy: PolicyCore, first_cell: float, repeat: Observation) -> Floats:
    """Return a learned model's evidence of a repeat, which copies the first result or is fresh: (n_states,).

    A fresh result says what the column says alone: p(x | s) = p(x) p(s | x) / p(s), by the training rows.
    """
    column, fresh = policy.columns[repeat.column], _evidence(policy, [repeat])
    is_category = column.kind == "category" and repeat.cell >= 0
    if is_category:
        log_rates = log(policy.counts / policy.counts.sum())
        fresh = fresh - np.logaddexp.reduce(fresh + log_rates) + np.log(column.shares[int(repeat.cell)])
    evidence = repeat_logs(fresh, policy.problem.copy_chance(column.name), repeat.cell == first_cell, is_category)
    if not np.isfinite(evidence).any():
        raise _impossible(policy, repeat)
    return evidence


def _posterior(policy: PolicyCore, evidence: Floats) -> Belief:
    """Return the posterior for evidence of shape (n_states, 1), by the kernel that decides a batch."""
    return policy.prior.with_probabilities(posteriors(evidence, policy.log_prior, policy.model.least_log_odds)[:, 0])


def _impossible(policy: PolicyCore, observation: Observation) -> InputError:
    """Return the error for an observation that rules out every state."""
    return InputError(
        "impossible",
        "{source}: {name} = {value!r} is impossible under every state that is still possible. "
        "Check the value, its likelihood, and any probability of 0 or 1.",
    ).format(source=policy.problem.source, name=policy.columns[observation.column].name, value=observation.text)
