"""The answer for one case. Its decision is made at once, and the working when it is first read."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from leastloss.explain.belief_updates import BeliefUpdate, belief_updates, final_belief, final_uncertainty
from leastloss.explain.reasons import DecidedRows, Reasons, case_reasons
from leastloss.explain.switch_points import SwitchPoint, switch_points
from leastloss.policy.case import Case
from leastloss.policy.core import PolicyCore
from leastloss.policy.intervals import REFIT_FOR_INTERVALS, counted_errors
from leastloss.policy.losses import check_no_totals
from leastloss.policy.minimax import ONLY_A_DEVICE
from leastloss.policy.plans.cases import Cases
from leastloss.policy.plans.next_test import TestValue, TestValues, plan_of, value_tests
from leastloss.policy.quick import choice_for
from leastloss.policy.rules import rules_applied
from leastloss.tables import unfamiliar_note
from leastloss.theory.belief import Belief
from leastloss.theory.loss_table import LossTable
from leastloss.theory.plans.tree import Plan
from leastloss.theory.point_estimates import credible_interval, estimate
from leastloss.theory.uncertainty import (
    EvidenceUncertainty,
    chance_action_is_best,
    drawn_intervals,
    posterior_intervals,
    share_of_draws,
)
from leastloss.utils import Floats, InputError, Message, Summary, joined


class CaseSummary(Summary):
    """The answer for one case, of either kind."""

    def to_dict(self) -> dict[str, Any]:
        """Return every field as `ask --json` gives it, ready for `json.dumps`. A number that is not finite is None.

        Examples
        --------
        >>> fields = ll.Policy.load("credit.policy").ask({"age": 21, "duration_months": 48}).to_dict()
        >>> fields["action"], sorted(fields["posterior"])
        ('decline', ['bad', 'good'])
        """
        return msgspec.json.decode(msgspec.json.encode(self, enc_hook=_plain), type=dict[str, Any])


def _plain(value: Any) -> str | dict[str, float]:
    """Return a message as its English text, and a belief as a dict."""
    return str(value) if isinstance(value, Message) else dict(value)


@dataclass(frozen=True)
class Answer(TestValues, CaseSummary):
    """The decision for one case, with its working. Get one from `Policy.ask`. It prints as a report.

    `action`, `posterior`, `expected_loss` and `margin` are worked out at once, and each other field when first read.

    Attributes
    ----------
    action : str
        The action of least expected loss among those that the rules allow, once the prices of any requirements and of
        review's capacity are added.
    rule : str or None
        The names of the rules that applied to the case, parted by commas.
    forbidden : tuple of str
        The actions that those rules do not allow.
    posterior, prior : Belief
        The probability of each state, after the observations and before them.
    posterior_interval : dict of str to (float, float), or None
        The 95% interval of each state's probability, which is wide where training had few rows like this one, or a
        study few cases. None if the likelihoods are stated exactly, or the model does not know how sure it is.
    expected_loss : dict of str to float
        The expected loss of every action. A gain is a negative loss. Under a risk tolerance, it is the certain
        equivalent.
    margin : float or None
        How much more the runner-up is expected to lose, with the requirements' prices. None if the rules leave none.
    chance_action_is_best : float or None
        The chance that the action would stand if the true probabilities were known, as from endless training rows.
        None where `posterior_interval` is.
    chance_of_error : float
        The chance that the action suits some other state and not the true one. An action that is best in no state,
        such as rejecting, never errs. For review, it is the chance that the action which follows it errs.
    errs_in : tuple of str
        The possible states in which the action would be such an error. For review there are none.
    chance_likeliest_is_wrong : float
        The chance that the most probable state is not the true one.
    reasons : Reasons or None
        Why the action beats the `runner_up`. Its `reasons` each have a `text` and `log_odds`, with the most
        favourable first. Its `causes` say what decided where the evidence did not: a rule, a requirement, review's
        capacity, the loss or the prior. None for stated likelihoods.
    turns : tuple of SwitchPoint
        Where the action would change, nearest first: if `state` rose to the probability `chance`, then `action`
        would be best.
    steps : tuple of BeliefUpdate
        Bayes' rule for each observation in turn, with its `name`, `value`, `prior`, `likelihood` and `posterior`.
    unknown : tuple of str
        The columns that were not observed.
    estimates : dict of str to float, or None
        For stated likelihoods whose states are numbers: the "mean", "median" and "mode", and the "low" and "high"
        ends of a 95% credible interval.
    tests : dict of str to TestValue
        For each test that can be bought, its `cost`, whether it `is_available`, and its `value`: the loss that its
        result is expected to save if no other test follows it.
    next_test : str or None
        The first step of the best plan; "stop" if that is to act now, and None if there are no tests.
    plan : Plan or None
        That plan's expected `loss`, with the tests' costs, and its `tree`. Each node has a `test` or an `action`, the
        `share` of cases that reach it, the condition `when` they do, and its `branches`. Unless the plan `is_best`,
        the search was cut short.
    perfect_information : float
        The expected loss that knowing the state would save. No test is worth more.
    gains : bool
        Whether the problem was written in gains, so that the report shows losses negated.
    notes : tuple of str
        Remarks on the case, such as a category that training never saw.

    Examples
    --------
    >>> answer = ll.Policy.load("credit.policy").ask({"age": 21, "duration_months": 48})
    >>> answer.action, answer.reasons.reasons[0].text
    ('decline', 'duration_months = 48')
    >>> [(turn.state, round(turn.chance, 3), turn.action) for turn in answer.turns]
    [('good', 0.833, 'approve')]
    """

    action: str
    posterior: Belief
    posterior_interval: dict[str, tuple[float, float]] | None
    expected_loss: dict[str, float]
    margin: float | None
    rule: str | None
    forbidden: tuple[str, ...]
    plan: Plan | None
    chance_action_is_best: float | None
    chance_of_error: float
    errs_in: tuple[str, ...]
    chance_likeliest_is_wrong: float
    reasons: Reasons | None
    turns: tuple[SwitchPoint, ...]
    prior: Belief
    steps: tuple[BeliefUpdate, ...]
    unknown: tuple[str, ...]
    estimates: dict[str, float] | None
    gains: bool
    notes: tuple[str, ...]

    if not TYPE_CHECKING:  # or any misspelt name would pass for a field

        def __getattr__(self, name: str) -> Any:
            """Work out a field that has no value yet. Threads that do so together all get the first result."""
            if name not in self.__dataclass_fields__:
                raise AttributeError(f"'Answer' object has no attribute {name!r}", name=name, obj=self)
            return vars(self).setdefault(name, getattr(self._lazy_fields, name)())

    def __dir__(self) -> list[str]:
        return list({*super().__dir__(), *self.__dataclass_fields__})

    def __getstate__(self) -> dict[str, Any]:
        """Return every field, so that a copy is whole and holds no policy."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


def ask(policy: PolicyCore, case: Case) -> Answer:
    """Return the answer for one case, decided by the same kernels as a batch."""
    if policy.problem.requirements:
        check_no_totals(policy, Message("ask sees one case"))
    losses, belief, actions = case.losses(), final_belief(policy, case), policy.actions
    action, expected, margin = choice_for(losses, belief.probabilities)
    answer = Answer.__new__(Answer)
    vars(answer).update(
        action=actions[action],
        posterior=belief,
        expected_loss={name: loss + 0.0 for name, loss in zip(actions, expected, strict=True)},
        margin=None if math.isnan(margin) else margin,
        _lazy_fields=_LazyFields(policy, case, belief, losses, action),
    )
    return answer


@dataclass
class _LazyFields:
    """The working of one answer: a method for each field of `Answer` that `ask` leaves unset, under its name."""

    policy: PolicyCore
    case: Case
    belief: Belief
    losses: LossTable
    action: int

    def prior(self) -> Belief:
        return self.policy.prior

    def gains(self) -> bool:
        return self.policy.losses.sign < 0

    def rule(self) -> str | None:
        permissions = self.losses.permissions
        return None if permissions is None else rules_applied(self.policy, permissions.rules[:, 0])

    def forbidden(self) -> tuple[str, ...]:
        permissions = self.losses.permissions
        return () if permissions is None else tuple(compress(self.policy.actions, ~permissions.actions[:, 0]))

    def steps(self) -> tuple[BeliefUpdate, ...]:
        return tuple(belief_updates(self.policy, self.case))

    def unknown(self) -> tuple[str, ...]:
        return tuple(column.name for j, column in enumerate(self.policy.columns) if j not in self.case.first_cells)

    def turns(self) -> tuple[SwitchPoint, ...]:
        return switch_points(self.policy, self.belief, self.losses, self.action)

    def reasons(self) -> Reasons | None:
        if self.policy.problem.is_stated:
            return None
        posterior, actions = self.belief.probabilities[:, None].copy(), np.array([self.action])
        case = DecidedRows(self.case.checked_row(), self.case.features(), posterior, self.losses, actions)
        return case_reasons(self.policy, case)

    def posterior_interval(self) -> dict[str, tuple[float, float]] | None:
        if self._counted_errors is not None:
            low, high = drawn_intervals(self.belief.probabilities[:, None], self._counted_errors).swapaxes(0, 1)
        elif self._uncertainty is not None:
            low, high = posterior_intervals(self.belief.probabilities[:, None], self._uncertainty)
        else:
            return None
        return {state: (low[s].item(), high[s].item()) for s, state in enumerate(self.policy.states)}

    def chance_action_is_best(self) -> float | None:
        if self._counted_errors is not None:
            return share_of_draws(self.belief.probabilities, self._counted_errors, self.losses, self.action)
        if self._uncertainty is None:
            return None
        return chance_action_is_best(self.belief.probabilities, self._uncertainty, self.losses, self.action)

    @cached_property
    def _uncertainty(self) -> EvidenceUncertainty | None:
        return final_uncertainty(self.policy, self.case)

    @cached_property
    def _counted_errors(self) -> Floats | None:
        return counted_errors(self.policy, self.case.history())

    def errs_in(self) -> tuple[str, ...]:
        return tuple(compress(self.policy.states, self.losses.errors()[self.action] & (self.belief.probabilities > 0)))

    def chance_of_error(self) -> float:
        """Return the chance that the action errs or, for review, that the action which follows it does."""
        errors, chances, review = self.losses.errors(), self.belief.probabilities, self.losses.review
        if review is None or self.action != self.losses.review_action:
            return float(errors[self.action] @ chances)
        following = self.losses.actions_after_review(chances[:, None].copy())[:, 0]
        return float((errors[following] * review.verdicts(len(chances)) * chances).sum())

    def chance_likeliest_is_wrong(self) -> float:
        likeliest = self.belief.likeliest
        return math.fsum(p for state, p in self.belief.items() if state != likeliest)

    def estimates(self) -> dict[str, float] | None:
        if not self.policy.problem.is_stated:
            return None
        try:
            low, high = credible_interval(self.belief)
        except InputError:
            return None
        losses = {"mean": "squared", "median": "absolute", "mode": "all-or-nothing"}
        return {name: estimate(self.belief, loss) for name, loss in losses.items()} | {"low": low, "high": high}

    def notes(self) -> tuple[str, ...]:
        texts = self.case.features().texts
        named = zip(self.policy.columns[len(self.policy.columns) - len(texts) :], texts, strict=True)
        unfamiliar = (
            column.name for j, (column, text) in enumerate(named) if self.policy.model.unfamiliar(j, text).item()
        )
        general = [REFIT_FOR_INTERVALS] * (not self.policy.problem.is_stated and self._uncertainty is None)
        general += [ONLY_A_DEVICE] * self.policy.problem.is_minimax
        return (
            *self.case.notes,
            *(joined([unfamiliar_note(name), "."], "") for name in unfamiliar),
            *self._review_notes(),
            *self._price_notes(),
            *general,
        )

    def _price_notes(self) -> list[str]:
        """Return a note that names the requirements, if their prices change the action."""
        priced = zip(self.policy.problem.requirements, self.losses.constraints, strict=True)
        names = [name for name, each in priced if each.price and each.amounts.any()]
        free = self.losses.at_prices(np.append(np.zeros(len(self.losses.constraints)), self.losses.prices[-1]))
        if (
            not names
            or (action := free.choose(self.belief.probabilities[:, None].copy()).actions.item()) == self.action
        ):
            return []
        taken = self.policy.actions[action]
        return [
            Message("Without the requirements ({names:list}), the action would be {action}.", names=names, action=taken)
        ]

    def _review_notes(self) -> list[str]:
        if not (review := self.losses.review) or not review.price:
            return []
        gains = self.losses.choose(self.belief.probabilities[:, None].copy()).gains
        if review.is_tied(gains).item():
            return [
                Message("Cases like this tie for the last places, and {share:.0%} get one.", share=review.tie_share)
            ]
        short = Message(
            "Review would gain {gain:.3g}, but a place in the queue must gain more than {price:.3g}.",
            gain=gains.item(),
            price=review.price,
        )
        return [short] if 0 < gains.item() <= review.price else []

    def tests(self) -> dict[str, TestValue]:
        return self._test_values.tests

    def next_test(self) -> str | None:
        return self._test_values.next_test

    def perfect_information(self) -> float:
        return self._test_values.perfect_information

    def plan(self) -> Plan | None:
        return plan_of(self.policy, self._awaiting_tests, self.case.history())

    @cached_property
    def _test_values(self) -> TestValues:
        return value_tests(self.policy, self.belief, self._awaiting_tests, self.case.history())

    @cached_property
    def _awaiting_tests(self) -> Cases:
        return self.case.awaiting_tests(self.belief.probabilities, self.losses)
