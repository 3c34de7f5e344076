"""The belief about one case and the action that follows, where the state or the action is a number."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastloss.explain.belief_updates import final_belief
from leastloss.explain.quantity.updates import Observed, check_possible
from leastloss.formulas.piecewise import FormulaLoss
from leastloss.policy.case import Case, check_decidable
from leastloss.policy.core import NumberCore, PolicyBase, PolicyCore
from leastloss.policy.quantity.decide import (
    NumberDecisions,
    choose_named,
    choose_number,
    describe,
    expected_losses,
    named_losses,
    reject_unsolved,
)
from leastloss.policy.quantity.losses import NumberLosses, loss_functions
from leastloss.policy.quantity.stated import StatedNumberModel
from leastloss.tables import RowNotes
from leastloss.theory.loss_table import LossTable
from leastloss.theory.quantity.beliefs import DiscreteBeliefs
from leastloss.theory.quantity.expected_loss import ExpectedLoss
from leastloss.theory.quantity.quadrature import Quadrature
from leastloss.utils import Floats, InputError


@dataclass(frozen=True, eq=False)
class Working:
    """One case of a policy, decided by the same functions as a batch. Its arrays have one row."""

    policy: PolicyBase
    case: Case

    @cached_property
    def observed(self) -> Observed | None:
        """The case's observations, if the belief about a number is stated."""
        model = self.policy.model
        return Observed.of(model, self.case) if isinstance(model, StatedNumberModel) else None

    @cached_property
    def quadrature(self) -> Quadrature:
        """The belief after all the observations. Refuse a case that is impossible."""
        policy, case = self.policy, self.case
        if self.observed is not None:
            check_possible(self.observed, policy.problem.source)
            return Quadrature(self.observed.belief)
        if not isinstance(policy, NumberCore):
            assert isinstance(policy, PolicyCore)
            posterior = final_belief(policy, case).probabilities[:, None]
            return Quadrature(DiscreteBeliefs(np.arange(len(posterior), dtype=float), posterior))
        if case.repeats:
            raise InputError(
                "unsupported", "{name} is given twice, and a learned belief about a number takes no repeats. Give one."
            ).format(name=policy.columns[case.repeats[0].column].name)
        return Quadrature(policy.model.belief(case.features()))

    @cached_property
    def losses(self) -> NumberLosses | list[FormulaLoss]:
        """The loss of the number to choose, or of each named action. Refuse a case that lacks a value for it."""
        read = loss_functions if self.policy.problem.choice is None else NumberLosses.of
        losses = read(self.policy, self.case.checked_row(), notes := RowNotes(1))
        check_decidable(notes)
        return losses

    def decided(self, quadrature: Quadrature, notes: RowNotes) -> NumberDecisions:
        """Return the decision under some belief. If there is none, `notes` says why."""
        described = describe(self.policy, quadrature)
        if not isinstance(losses := self.losses, NumberLosses):
            return choose_named(described, self.loss_table(quadrature, notes))
        actions, expected = choose_number(self.policy, quadrature, losses)
        reject_unsolved(self.policy, actions, expected, notes=notes)
        return NumberDecisions(described, actions, expected, np.full(1, np.nan), losses.rules)

    def loss_table(self, quadrature: Quadrature, notes: RowNotes) -> LossTable:
        """Return the expected losses of named actions under some belief, with the rules."""
        assert isinstance(self.losses, list)
        expected = expected_losses(self.policy, quadrature, self.losses)
        return named_losses(self.policy, expected, self.case.checked_row(), notes)

    @cached_property
    def decision(self) -> NumberDecisions:
        """The decision after all the observations. Refuse a case that has none."""
        decided = self.decided(self.quadrature, notes := RowNotes(1))
        if notes.rejected.any():
            raise InputError("bad_formula", "{place}: {reason}.").format(
                place=self.policy.losses.place, reason=notes.first_rejection[1]
            )
        return decided

    def action_in(self, decided: NumberDecisions) -> float | str:
        """Return the chosen number, or the name of the action."""
        action: float = decided.actions.item()
        return action if self.policy.problem.choice else self.policy.actions[int(action)]

    def nearby(self, count: int) -> tuple[Floats, Floats]:
        """Return about so many rising numbers on each side of the chosen one, and their expected losses: (n,) each.

        They reach as far as it takes for the loss to rise by a tenth of its size, and stay within the bounds.
        """
        assert isinstance(self.losses, NumberLosses)
        expected = ExpectedLoss(self.quadrature, self.losses.loss, self.policy.problem.risk_tolerance)
        feasible, (best,), (least,) = self.losses.feasible, self.decision.actions, self.decision.expected_loss
        with np.errstate(all="ignore"):
            reaches = max(abs(best), self.quadrature.magnitudes.item()) * np.sqrt(2) ** np.arange(-60.0, 61)[:, None]
            sides = [expected(feasible.below(best + side * reaches)) for side in (-1, 1)]
            rises = np.nan_to_num(np.fmax(*sides) - least)[:, 0]
            enough = min(0.1 * expected.sizes(self.decision.actions).item(), rises.max() / 2) or rises[60]
            reach = max(reaches[int((rises >= enough).argmax()) if enough else 60].item(), feasible.step or 0)
            unit = 10.0 ** np.floor(np.log10(reach / 2))
            gap = unit * round(reach / 2 / unit) * (1 if count <= 2 else 6 / count)
            grid = np.array([float(f"{gap * (round(best / gap) + k):.14g}") for k in range(-count, count + 1)])
            others = feasible.below(grid[:, None])[:, 0]
            actions = np.unique([best, *others[np.abs(others - best) > 1e-3 * gap]])
            return actions, expected(actions[:, None])[:, 0]
