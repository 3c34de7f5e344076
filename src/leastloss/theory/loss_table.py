"""The losses of some rows as arrays, with all that bears on the choice, and the action of least expected loss."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from leastloss.theory.bayes_rule import TIE, choose
from leastloss.theory.constraints.constraint import Constraint
from leastloss.theory.review import Review, after_review, candidate_plans
from leastloss.theory.utility import Utility
from leastloss.utils import Flags, Floats, Ints


class Choices(NamedTuple):
    """The Bayes rule's results for some rows. Each array is (n_rows,). A row without an action has -1 and NaN."""

    actions: Ints
    expected_loss: Floats
    """The action's expected loss without any price; under a risk tolerance, its certain equivalent."""
    margins: Floats
    """The further loss that is expected of the runner-up, with the requirements' prices. NaN if rules leave none."""
    gains: Floats
    """The gain of review over acting at once, net of its cost; 0 if there is no review."""


class Permissions(NamedTuple):
    """What the rules leave open to each row."""

    actions: Flags
    """Whether each action is allowed, with review last if there is review: (n_actions, n_rows)."""
    tests: Flags
    """Whether each test may be ordered: (n_tests, n_rows)."""
    rules: Flags
    """Whether each rule applied: (n_rules, n_rows)."""
    forbidden: Flags
    """Whether a rule names each action but review as forbidden, even after a review: (n_actions, n_rows)."""


class ReviewPlans(NamedTuple):
    """Losses that do not depend on the belief: of each action, and then of each plan for acting on a review.

    They are disutilities, whose means the `utility` turns back into amounts.
    """

    losses: Floats
    """The losses that are paid: (n_actions + n_plans, n_states, n_rows or 1)."""
    priced: Floats
    """The losses to choose by: with every price added, and never best where a rule forbids. The axes are the same."""
    actions: Ints
    """The action that each entry of `losses` stands for: (n_actions + n_plans,)."""
    utility: Utility


@dataclass(frozen=True, eq=False)
class LossTable:
    """The loss of each action in each state. A `posterior` passed to any method is (n_states, n_rows)."""

    acting: Floats
    """The losses of acting at once: (n_actions, n_states, n_rows), or (n_actions, n_states, 1) if rows share them."""
    review: Review | None = None
    permissions: Permissions | None = None
    constraints: tuple[Constraint, ...] = ()
    """One for each of the problem's requirements, in order."""
    risk_tolerance: float | None = None

    @property
    def review_action(self) -> int:
        """The index of review among the actions. Without review, no action has it."""
        return len(self.acting)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of actions, with review if there is any, and the number of states."""
        return len(self.acting) + (self.review is not None), self.acting.shape[1]

    @property
    def is_plain(self) -> bool:
        """Whether the actions are chosen by their losses as they stand, with no rule, price or aversion to risk."""
        return self.permissions is None and self.risk_tolerance is None and self._charges is None

    @cached_property
    def utility(self) -> Utility:
        return Utility(self.risk_tolerance, self.acting.min(axis=(0, 1))) if self.risk_tolerance else Utility()

    @cached_property
    def usual_regret(self) -> float:
        """A typical difference between the losses of two actions in one state, by which to scale a price."""
        spans = np.ptp(self.acting[:, :, :: self.acting.shape[2] // 1000 + 1], axis=0)
        return float(np.exp(np.log(spans[spans > 0]).mean())) if (spans > 0).any() else 1.0

    def take(self, rows: Ints | slice) -> Self:
        """Return the losses of some rows. A table that all rows share stays one table."""
        is_shared = self.acting.shape[2] == 1
        if is_shared and self.permissions is None and not self.constraints:
            return self
        return replace(
            self,
            acting=self.acting if is_shared else np.ascontiguousarray(self.acting[:, :, rows]),
            permissions=self.permissions and Permissions._make(each[:, rows] for each in self.permissions),
            constraints=tuple(each.take(rows) for each in self.constraints),
        )

    def without_review(self) -> Self:
        """Return the losses with review taken away. A row that the rules send to review may then take any action."""
        if self.review is None:
            return self
        return replace(
            self,
            review=None,
            permissions=self.permissions and self.permissions._replace(actions=self._allowed_at_once),
            constraints=tuple(replace(each, penalised=each.penalised[:-1]) for each in self.constraints),
        )

    def with_review_closed(self, rows: int) -> Self:
        """Return the losses of so many rows with review still listed, but forbidden to them all."""
        none = np.zeros((0, rows), bool)
        given = self.permissions or Permissions(
            np.ones((self.shape[0], rows), bool), none, none, np.zeros((len(self.acting), rows), bool)
        )
        return self.under(given._replace(actions=np.vstack([self.under(given)._allowed_at_once, np.zeros(rows, bool)])))

    def under(self, permissions: Permissions | None) -> Self:
        """Return the same losses under these permissions."""
        return self if permissions is self.permissions else replace(self, permissions=permissions)

    def at_prices(self, prices: Floats) -> Self:
        """Return the same losses with a price for each constraint, and a last one for review: (n_constraints + 1,)."""
        *others, of_review = prices.tolist()
        constraints = tuple(replace(each, price=p) for each, p in zip(self.constraints, others, strict=True))
        return replace(self, review=self.review and replace(self.review, price=of_review), constraints=constraints)

    @property
    def prices(self) -> Floats:
        """The prices as `at_prices` takes them."""
        return np.array([*(each.price for each in self.constraints), self.review.price if self.review else 0.0])

    def choose(self, posterior: Floats) -> Choices:
        """Return each row's action of least expected loss. Review is chosen where it gains more than its price."""
        actions, least, margins = choose(posterior, self._priced_acting)
        if self.review is None and self.is_plain:
            return Choices(actions, least, margins, np.zeros(len(actions)))
        margins, gains = self.utility.saving(least + margins, margins), np.zeros(len(actions))
        if self.review is not None:
            terms = self._charged(self.review_line(posterior), slice(-1, None))[0] * posterior
            gains = least - terms.sum(axis=0)
            gains[np.abs(gains) <= TIE * np.abs(terms).sum(axis=0)] = 0
            gains = self.utility.saving(least, gains)
        if self.permissions is not None:
            allowed = self.permissions.actions
            margins = np.where(allowed[: self.review_action].sum(axis=0) < 2, np.nan, margins)
        if self.review is not None:
            is_open, is_forced = np.ones(1, bool), np.zeros(1, bool)
            if self.permissions is not None:
                is_open, is_forced = allowed[-1] & allowed[:-1].any(axis=0), allowed[-1] & ~allowed[:-1].any(axis=0)
            is_reviewed = np.isfinite(gains) & (is_forced | (is_open & (gains > self.review.price)))
            actions = np.where(is_reviewed, self.review_action, np.where(np.isfinite(gains), actions, -1))
            least, gains = np.where(is_reviewed, least - gains, least), gains * is_open
            narrowed = np.where(is_open & (gains <= 0), np.fmin(margins, np.abs(gains)), margins)
            margins = np.where(is_reviewed & is_open, gains, narrowed)
        if self.risk_tolerance or self._charges is not None:
            least = np.where(actions < 0, np.nan, self.expected(posterior)[actions, np.arange(len(actions))])
        return Choices(actions, least, margins, gains)

    def expected(self, posterior: Floats) -> Floats:
        """Return each action's expected loss, or its certain equivalent, with no price: (n_actions, n_rows)."""
        return self._expected(posterior, lambda lines, _: lines)

    def expected_with_prices(self, posterior: Floats) -> Floats:
        """Return the same with every price added, and infinity where a rule forbids: (n_actions, n_rows)."""
        expected = self._expected(posterior, self._charged)
        expected[self.review_action :] += self.review.price if self.review else 0
        return expected if self.permissions is None else np.where(self.permissions.actions, expected, np.inf)

    def actions_after_review(self, posterior: Floats) -> Ints:
        """Return the action that follows each verdict: (n_states, n_rows)."""
        assert self.review is not None
        return after_review(posterior, self._following, self.review.accuracy)[0]

    def of_every_action(self, posterior: Floats) -> Floats:
        """Return the disutilities of the actions and of review, if there is any: (*shape, n_rows or 1)."""
        acting = self.utility.of(self.acting)
        if self.review is None:
            return acting
        acting = np.broadcast_to(acting, (len(self.acting), *posterior.shape))
        return np.concatenate([acting, self.review_line(posterior)])

    def with_prices(self, posterior: Floats) -> Floats:
        """Return the disutilities of every action, with the requirements' prices added: (*shape, n_rows or 1)."""
        return self._charged(self.of_every_action(posterior), slice(None))

    def plans(self) -> ReviewPlans:
        """Return the losses with review spelled out as ordinary actions, one for each way to act on the verdicts.

        The best plan is review with the Bayes action, so all that holds for fixed losses holds for these.
        """
        utility, acting = self.utility, self.utility.of(self.acting)
        if self.review is None:
            return ReviewPlans(acting, self._priced_acting, np.arange(len(acting)), utility)
        chances, following = self.review.verdicts(acting.shape[1])[:, :, None], self._following
        plans = (np.take_along_axis(following, plan[:, None], axis=0) for plan in candidate_plans(following))
        reviews = [utility.plus((chances * plan).sum(axis=0), self.review.cost) for plan in plans]
        losses = np.array([*np.broadcast_to(acting, following.shape), *reviews])
        actions = np.minimum(np.arange(len(losses)), self.review_action)
        of_review = self.review.price * (actions == self.review_action)[:, None, None]
        priced = utility.plus(self._charged(losses, actions), of_review)
        allowed = None if self.permissions is None else self.permissions.actions[actions]
        return ReviewPlans(losses, _barred(priced, allowed), actions, utility)

    def errors(self) -> Flags:
        """Return where an action suits some other state and not this one, by the first row's losses.

        The result has this table's `shape`. An action that is best in no state, such as rejecting or review, makes
        no errors.
        """
        errors, is_best = np.zeros(self.shape, bool), self.acting[:, :, 0] == self.acting[:, :, 0].min(axis=0)
        errors[: len(is_best)] = ~is_best & is_best.any(axis=1, keepdims=True)
        return errors

    @cached_property
    def _charges(self) -> Floats | None:
        """What the requirements' prices add to each loss, or None if nothing: (*shape, n_rows or 1)."""
        charges = [each.charges() for each in self.constraints if each.price]
        return sum(charges[1:], charges[0]) if charges else None

    @cached_property
    def _allowed_at_once(self) -> Flags:
        """The actions that may be taken at once or after review: (n_actions, n_rows).

        Where rules leave only review, they are those that are not forbidden; or all, if all are.
        """
        assert self.permissions is not None
        allowed = self.permissions.actions[: self.review_action]
        forbidden = self.permissions.forbidden
        return np.where(allowed.any(axis=0), allowed, ~forbidden | forbidden.all(axis=0))

    @cached_property
    def _following(self) -> Floats:
        """The disutilities by which to act on a verdict. A price falls on the review itself, and so not on these."""
        return _barred(self.utility.of(self.acting), self.permissions and self._allowed_at_once)

    @cached_property
    def _priced_acting(self) -> Floats:
        """The disutilities by which to choose among the actions but review."""
        priced = self._charged(self.utility.of(self.acting), slice(self.review_action))
        return _barred(priced, self.permissions and self._allowed_at_once)

    def _expected(self, posterior: Floats, charged: Callable[[Floats, slice], Floats]) -> Floats:
        """Return each action's certain equivalent. Review is averaged apart, so that a shared table is not copied."""
        means = _mean(charged(self.utility.of(self.acting), slice(self.review_action)), posterior)
        if self.review is not None:
            means = np.vstack([means, _mean(charged(self.review_line(posterior), slice(-1, None)), posterior)])
        return self.utility.certain_equivalent(means)

    def _charged(self, lines: Floats, actions: Ints | slice) -> Floats:
        """Return the disutilities of some actions, (n, n_states, n_rows or 1), with the requirements' prices added."""
        return lines if self._charges is None else self.utility.plus(lines, self._charges[actions])

    def review_line(self, posterior: Floats) -> Floats:
        """Return the disutility of review's cost with the loss that follows it: (1, n_states, n_rows)."""
        assert self.review is not None
        following = after_review(posterior, self._following, self.review.accuracy)[1]
        return self.utility.plus(following, self.review.cost)[None]


def _mean(lines: Floats, posterior: Floats) -> Floats:
    """Return the mean of each line of losses, (n_lines, n_states, n_rows or 1), over the states: (n_lines, n_rows)."""
    return np.asarray(lines[:, :, 0] @ posterior if lines.shape[2] == 1 else np.einsum("asn,sn->an", lines, posterior))


def _barred(lines: Floats, allowed: Flags | None) -> Floats:
    """Return the losses with each line that is not `allowed`, (n_lines, n_rows), made worse than all in every state.

    So it is never chosen, and is the runner-up only where there is no other. Infinity would spoil every sum.
    """
    if allowed is None:
        return lines
    worst = lines.max(axis=0)
    return np.where(allowed[:, None], lines, worst + np.abs(worst).max(axis=0) + 1)
