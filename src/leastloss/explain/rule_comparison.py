"""The least-loss rule beside simpler rules: the regions, risk and error rates of each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress, permutations

import msgspec
import numpy as np

from leastloss.explain.marginals import evidence_along, marginal_of
from leastloss.policy.core import PolicyCore
from leastloss.theory.loss_table import LossTable, ReviewPlans
from leastloss.theory.regions import Chooser, Marginal, Region, chooser, region_rates, regions
from leastloss.theory.risk import ActionRates, Experiment, Roc, range_chances
from leastloss.utils import Floats, InputError, Ints

_ROC_POINTS = 101

_Behaviour = tuple[ActionRates, list[Region] | None]
"""A rule's rates and, along one number, its regions. Both are by line of `ReviewPlans`, and not yet by action."""


class ActionRegion(msgspec.Struct, frozen=True, rename={"low": "from", "high": "to"}):
    """A range of the observed number in which one action is taken. None is no bound, and counts include both ends."""

    low: float | None
    high: float | None
    action: str


@dataclass(frozen=True)
class RulePerformance:
    """The risk and error rates that one rule is expected to have, before anything is observed."""

    risk: float
    standard_error: float | None
    """The standard error of the risk, if it was simulated."""
    excess_risk: float
    """The risk less the Bayes risk."""
    error_rate: float
    """The chance of an action that suits some other state and not the true one."""
    miss_rate: float | None
    """The chance of an error in the state that `DecisionRule.state` names. None unless there are two states."""
    false_alarm_rate: float | None
    """The chance of an error in the other of two states."""
    regions: tuple[ActionRegion, ...] | None
    action_rates: dict[str, dict[str, float]]
    """The chance of each action, by state."""


@dataclass(frozen=True)
class RocCurve:
    """The most cases of `state` that can be caught at each rate of false alarms. A point is those two rates."""

    state: str
    area: float
    is_simulated: bool
    curve: tuple[tuple[float, float], ...]
    """Points along the curve, each with its false-alarm rate first. Between two corners, a rule would draw lots."""
    rules: dict[str, tuple[float, float]]
    """Each rule's point: how often it takes an action that suits `state` alone, in the other state and in that one."""


@dataclass(frozen=True, eq=False)
class RuleComparison:
    """The rules that observe only these columns, compared under one table of losses."""

    policy: PolicyCore
    losses: LossTable
    columns: list[int]

    @cached_property
    def marginal(self) -> Marginal | None:
        """The distribution of the observed column, or None unless the rules observe just one number."""
        is_number = [self.policy.columns[column].kind for column in self.columns] in (["number"], ["count"])
        return marginal_of(self.policy, self.columns[0]) if is_number else None

    def outcomes(self) -> dict[str, str] | None:
        """Return the best action after each possible result, or None unless the rules observe just one category."""
        if len(self.columns) != 1 or not (results := self.policy.columns[self.columns[0]].categories):
            return None
        evidence = evidence_along(self.policy, self.columns, np.arange(len(results), dtype=float)[None])
        chosen, _ = self._rules["least_loss"](evidence)
        return {result: self._names[plan] for result, plan in zip(results, chosen, strict=True) if plan >= 0}

    def performances(self, positive: str | None, cut: float | None) -> dict[str, RulePerformance]:
        """Return the performance of each rule, and of the cut if there is one. Errors in `positive` are misses."""
        behaviours = {name: self._behaviour(rule) for name, rule in self._rules.items()}
        if self.marginal is not None and cut is not None:
            behaviours["cut"] = self._cut_behaviour(self.marginal, cut)
        bayes_risk = self._in_money(
            behaviours["least_loss"][0].risk(self.policy.prior.probabilities, self._plan_losses)
        )
        return {name: self._performance(each, positive, bayes_risk) for name, each in behaviours.items()}

    def roc(self, positive: str, performances: Mapping[str, RulePerformance]) -> RocCurve:
        """Return the ROC curve of two states, with the points of these rules."""
        policy, sought = self.policy, self.policy.states.index(positive)
        learned = None if policy.model.likelihoods else self.marginal
        rates, area, is_simulated = Roc.of(range_chances(learned)) if learned else self._experiment.roc()
        rates = rates if sought else 1 - rates[::-1, ::-1]
        if rates.shape[1] > _ROC_POINTS:
            along = np.searchsorted(rates.sum(axis=0), np.linspace(0, 2, _ROC_POINTS)[:-1])
            rates = rates[:, np.unique(np.append(along, rates.shape[1] - 1))]
        alarms = list(compress(policy.actions, self.losses.errors()[:, 1 - sought]))

        def rate(rule: RulePerformance, state: int) -> float:
            return min(math.fsum(rule.action_rates[policy.states[state]][action] for action in alarms), 1.0)

        points = {name: (rate(each, 1 - sought), rate(each, sought)) for name, each in performances.items() if alarms}
        return RocCurve(positive, area, is_simulated, tuple(zip(*rates.tolist(), strict=True)), points)

    @cached_property
    def _experiment(self) -> Experiment:
        likelihoods = self.policy.model.likelihoods
        assert likelihoods is not None
        prospects = likelihoods.predictive({}, self.columns).values()
        return Experiment([observable for ((_, observable),) in prospects if observable], len(self.policy.states))

    @cached_property
    def _plans(self) -> ReviewPlans:
        """The losses with review spelled out. In this class, a plan is any of their lines, a plain action's too."""
        return self.losses.plans()

    @property
    def _plan_losses(self) -> Floats:
        """The loss of each plan, without the shadow price: (n_plans, n_states)."""
        return self._plans.losses[:, :, 0]

    def _in_money(self, disutility: float) -> float:
        return self._plans.utility.certain_equivalent(np.array([disutility])).item()

    @cached_property
    def _names(self) -> list[str]:
        """The name of the action that each plan stands for."""
        return [self.policy.actions[action] for action in self._plans.actions]

    @cached_property
    def _rules(self) -> dict[str, Chooser]:
        """The rules by name. The first two pick a state, and take the action that would be best if it were certain."""
        prior, floor = self.policy.prior, self.policy.model.least_log_odds
        allowed = self.losses.at_prices(0 * self.losses.prices).plans().priced[:, :, 0]
        best_by_state = np.append(allowed.argmin(axis=0), -1)

        def pick_state(log_prior: Floats, evidence: Floats) -> tuple[Ints, Floats]:
            states, margins = chooser(log_prior, 1 - np.eye(len(prior)), floor)(evidence)
            return best_by_state[states], margins

        return {
            "maximum_likelihood": partial(pick_state, np.zeros(len(prior))),
            "most_probable": partial(pick_state, prior.logs),
            "least_loss": chooser(prior.logs, self._plans.priced[:, :, 0], floor),
        }

    def _behaviour(self, rule: Chooser) -> _Behaviour:
        """Return a rule's rates and regions along one number, or else only its rates, by the stated likelihoods."""
        if self.marginal is not None:
            plan_regions = regions(self.marginal, rule)
            return ActionRates(region_rates(self.marginal, plan_regions, len(self._names))), plan_regions
        return self._experiment.rates(rule, len(self._names)), None

    def _cut_behaviour(self, marginal: Marginal, cut: float) -> _Behaviour:
        """Return the rates and regions of the rule that takes one action below the cut, and another from it up."""
        low, high = marginal.support
        if not low < cut <= high:
            raise InputError(
                "bad_value", "The cut {cut:g} leaves nothing on one side. Give one from {low:g} to {high:g}."
            ).format(cut=cut, low=low, high=high)
        below, above = (np.ceil(cut) - 1, np.ceil(cut)) if marginal.is_discrete else (cut, cut)
        masses = marginal.masses(np.array([-np.inf, below, np.inf]))
        first, second = self._cut_actions(masses)
        sides = [Region(low, float(below), first), Region(float(above), high, second)]
        return ActionRates(masses @ np.eye(len(self._names))[[first, second]]), sides

    def _cut_actions(self, masses: Floats) -> tuple[int, int]:
        """Return the actions below and above a cut, given the chance of each side in each state: (n_states, 2).

        With two states, each side gets the action that suits the state found more often there. Otherwise the two
        actions are those that make the cut look best.
        """
        best_by_state, thinner = self._plan_losses.argmin(axis=0).tolist(), int(masses.sum(axis=0).argmin())
        if len(best_by_state) == 2 and best_by_state[0] != best_by_state[1] and np.ptp(masses[:, thinner]):
            state_below = int(masses[:, thinner].argmax()) ^ thinner
            return best_by_state[state_below], best_by_state[1 - state_below]
        risks = self._plan_losses @ (self.policy.prior.probabilities[:, None] * masses)
        acting = range(len(self.losses.acting))
        return min(permutations(acting, 2), key=lambda pair: risks[pair[0], 0] + risks[pair[1], 1])

    def _performance(self, behaviour: _Behaviour, positive: str | None, bayes_risk: float) -> RulePerformance:
        """Return a rule's performance by action, from its behaviour by plan."""
        (by_plan, plan_regions), policy, prior = behaviour, self.policy, self.policy.prior.probabilities
        chances = by_plan.chances @ np.eye(len(policy.actions))[self._plans.actions]
        errors, risk = (chances * self.losses.errors().T).sum(axis=1).tolist(), by_plan.risk(prior, self._plan_losses)
        by_state = [dict(zip(policy.actions, each, strict=True)) for each in chances.tolist()]
        error = by_plan.standard_error(prior, self._plan_losses)
        return RulePerformance(
            risk=self._in_money(risk),
            standard_error=error and self._plans.utility.saving(np.array([risk]), np.array([error])).item(),
            excess_risk=max(self._in_money(risk) - bayes_risk, 0.0),
            error_rate=float(prior @ errors),
            miss_rate=None if positive is None else errors[policy.states.index(positive)],
            false_alarm_rate=None if positive is None else errors[1 - policy.states.index(positive)],
            regions=None if plan_regions is None else _action_regions(plan_regions, self._names),
            action_rates=dict(zip(policy.states, by_state, strict=True)),
        )


def _action_regions(plan_regions: list[Region], names: Sequence[str]) -> tuple[ActionRegion, ...]:
    """Return the regions under their actions' names, with neighbouring plans for review joined as one."""
    joined: list[ActionRegion] = []
    for before, (low, high, plan) in zip([None, *plan_regions], plan_regions, strict=False):
        joins = before is not None and before.action != plan and joined[-1].action == names[plan]
        joined.append(ActionRegion(joined.pop().low if joins else _bound(low), _bound(high), names[plan]))
    return tuple(joined)


def _bound(value: float) -> float | None:
    """Return a region's end to 12 digits, or None if it is infinite."""
    return float(f"{value:.12g}") if np.isfinite(value) else None
