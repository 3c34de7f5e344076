"""A stated policy's risk in each state, from which its least favourable prior and its worst case follow."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from leastloss.policy.case import CaseParser, read_case
from leastloss.policy.core import PolicyCore
from leastloss.policy.plans.stated import Context, PlanMemory, StatedPlanner
from leastloss.problem.limits import check_losses
from leastloss.theory.belief import log
from leastloss.theory.minimax import least_favourable_prior
from leastloss.theory.plans.induction import SearchTooLongError
from leastloss.theory.plans.results import Results, coarsened, results_of, together
from leastloss.theory.regions import chooser
from leastloss.theory.review import MOST_PLANS
from leastloss.theory.risk import Experiment
from leastloss.utils import Floats, InputError, Message

ONLY_A_DEVICE = Message(
    "The prior is the least favourable one. It and the posteriors are a device that keeps the worst case low, and no "
    "belief about how common any state is. Nor is any expected loss a forecast."
)
_FREE_RESULTS = 1000
# The share of the worst regret within which two worst cases are alike: for exact risks, and for others.
_ALIKE, _ROUGHLY_ALIKE = 1e-5, 0.03


@dataclass(frozen=True)
class WorstCase:
    """The risks of a minimax policy, for cases in which all that is free is observed. Tests' costs are counted."""

    risk: float
    """The expected loss in the worst state; under a risk tolerance, its certain equivalent."""
    by_state: dict[str, float]
    """The same for each state."""
    lower_bound: float
    """The Bayes risk of the least favourable prior. No rule has a better worst case, even one that draws lots."""
    lots_do_better: bool
    """Whether settling ties by lot would clearly lower the worst case."""
    is_exact: bool
    """Whether the risks are exact, and not simulated or worked out over ranges of a number."""
    safer_action: tuple[str, float] | None
    """An action that has a lower worst case if it is always taken, with that worst case; or None."""


class StateRisks:
    """The risks of the Bayes rule or plan under any prior, for a policy whose losses are the same in every row."""

    def __init__(self, policy: PolicyCore) -> None:
        case = read_case(policy, CaseParser(policy), ())
        self._policy, self._losses = policy, case.losses()
        check_losses(self._losses.acting, policy.losses.place)
        review, (actions, states, _) = policy.review, self._losses.acting.shape
        if review and review.accuracy < 1 and actions**states > MOST_PLANS:
            raise InputError(
                "over_limit",
                '{place}: prior = "minimax" weighs every way to act on a fallible review, and there are over {most:,}. '
                "Join some actions or states, or state a [prior].",
            ).format(place=policy.problem.place("[review]"), most=MOST_PLANS)
        self._plans, self._is_exact = self._losses.plans(), True
        self._free = tuple(j for j, column in enumerate(policy.columns) if not column.is_tested)
        self._untested = case.awaiting_tests(policy.prior.probabilities, self._losses)
        assert policy.model.likelihoods is not None
        self._likelihoods = policy.model.likelihoods

    def least_favourable_prior(self) -> Floats:
        """Return the prior whose rule has the least worst case: (n_states,)."""
        least = self._plans.losses.min()
        return least_favourable_prior(lambda prior: (self._under(prior) - least).clip(0), len(self._policy.states))

    def worst_case(self) -> WorstCase:
        """Return the risks under the policy's own prior."""
        policy, utility = self._policy, self._plans.utility
        risks, constants = self._under(policy.prior.probabilities), self._losses.acting[:, :, 0].max(axis=1)
        amounts = utility.certain_equivalent(risks) + 0.0
        worst, bound = float(amounts.max()), utility.certain_equivalent(risks[None] @ policy.prior.probabilities).item()
        slack = (_ALIKE if self._is_exact else _ROUGHLY_ALIKE) * (worst - self._losses.acting.min())
        safest = policy.actions[constants.argmin()], float(constants.min())
        return WorstCase(
            risk=worst,
            by_state=dict(zip(policy.states, amounts.tolist(), strict=True)),
            lower_bound=min(bound, worst) + 0.0,
            lots_do_better=bool(worst - bound > slack),
            is_exact=self._is_exact,
            safer_action=safest if worst - safest[1] > slack else None,
        )

    def _under(self, prior: Floats) -> Floats:
        """Return the disutility in each state of the rule or plan that is best under a prior. Both are (n_states,)."""
        if not self._policy.problem.tests:
            rates = self._experiment.rates(chooser(log(prior), self._plans.priced[:, :, 0]), len(self._plans.priced))
            self._is_exact &= rates.draws is None
            return np.asarray((rates.chances * self._plans.losses[:, :, 0].T).sum(axis=1))
        total = np.zeros(len(prior))
        for context, chances in self._starts:
            joint = prior[:, None] * chances
            try:
                solution = self._planner.planner.solve(context, joint / joint.sum(axis=0), gives_up=True)
            except SearchTooLongError:
                raise InputError(
                    "over_limit",
                    '{place} allows too many plans for prior = "minimax" to find their worst case. '
                    "Give the tests once = true, leave some out, or state a [prior].",
                ).format(place=self._policy.problem.place("[tests]")) from None
            total += (solution.losses * chances).sum(axis=1)
            self._is_exact &= solution.is_best and self._planner.is_whole
        return total

    @cached_property
    def _experiment(self) -> Experiment:
        prospects = self._likelihoods.predictive({}, self._free).values()
        return Experiment([observable for ((_, observable),) in prospects if observable], len(self._policy.states))

    @cached_property
    def _planner(self) -> StatedPlanner:
        return StatedPlanner(self._policy, PlanMemory(self._policy), self._untested, {}, self._free)

    @cached_property
    def _starts(self) -> list[tuple[Context, Floats]]:
        """Each context that the free columns may lead to, with its results' chances: (n_states, n_results)."""
        planner, states = self._planner, len(self._policy.states)
        self._is_exact &= all(self._likelihoods.marginal(j).is_discrete for j in range(len(self._policy.columns)))
        if not self._free:
            return [(planner.start, np.ones((states, 1)))]
        chances, contexts = planner.branching(planner.start, self._free)
        if len(contexts) > 1:
            return [(context, chances[:, results]) for context, results in contexts]

        def few(results: Results) -> Results:
            return coarsened(results, _FREE_RESULTS, np.zeros(len(results.cells), bool))

        # A plan's own ranges are enough for its mean loss, but a state's risk moves with every shift of a cut-off.
        parts = (few(results_of(each, _FREE_RESULTS)) for each in self._likelihoods.predictive({}, self._free).values())
        return [(contexts[0][0], reduce(lambda first, second: few(together(first, second)), parts).chances)]
