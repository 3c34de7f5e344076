"""The figures that the picture of a problem with classes needs, and no slower ones."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from leastloss.explain.marginals import evidence_along
from leastloss.explain.rule_comparison import RuleComparison, RulePerformance
from leastloss.explain.thresholds import DecisionRule, decision_rule
from leastloss.policy.case import Case
from leastloss.policy.core import PolicyCore
from leastloss.theory.bayes_rule import posteriors
from leastloss.theory.loss_table import LossTable
from leastloss.theory.regions import Chooser
from leastloss.utils import Floats, key

_COLOURS = 6


class _BestRule(RuleComparison):
    """The least-loss rule without its rivals, which take two thirds of the time."""

    @cached_property
    def _rules(self) -> dict[str, Chooser]:
        return {"least_loss": super()._rules["least_loss"]}


@dataclass(frozen=True, eq=False)
class Scene:
    """A stated policy, with a case that gives any values which its losses need."""

    policy: PolicyCore
    case: Case

    @cached_property
    def losses(self) -> LossTable | None:
        """The losses of every case that is drawn. None if they lack a value, or depend on what is drawn."""
        read = {key(name) for formula in self.policy.formulas for name in formula.columns}
        if self.case.missing_loss_inputs() or any(key(column.name) in read for column in self.policy.columns):
            return None
        return self.case.losses(needs_conditions=False)

    @cached_property
    def rule(self) -> DecisionRule:
        return decision_rule(self.policy, self.losses)

    @cached_property
    def performance(self) -> RulePerformance | None:
        """The risk and the rates of the rule that sees every observation."""
        return self._performance(list(range(len(self.policy.columns))))

    def performance_by(self, column: int) -> RulePerformance | None:
        """Return the risk and the rates of the rule that sees one observation alone."""
        return self.performance if len(self.policy.columns) == 1 else self._performance([column])

    def weighed(self, columns: list[int], cells: Floats) -> tuple[Floats, Floats]:
        """Return prior × likelihood and the posterior at some cells, (n_columns, n). Both are (n_states, n)."""
        prior, evidence = self.policy.prior, np.ascontiguousarray(evidence_along(self.policy, columns, cells))
        heights = prior.probabilities[:, None] * np.exp(evidence.clip(max=700))
        return heights, posteriors(evidence, prior.logs.copy(), self.policy.model.least_log_odds)

    @cached_property
    def state_styles(self) -> dict[str, str]:
        return {state: f"s{index % _COLOURS}" for index, state in enumerate(self.policy.states)}

    @cached_property
    def action_styles(self) -> dict[str, str]:
        """Each action's colour: that of the one state which it suits, or a spare one."""
        assert self.losses is not None
        spare = count(len(self.policy.states))
        indices = (int(wrong.argmin()) if (~wrong).sum() == 1 else next(spare) for wrong in self.losses.errors())
        return {action: f"s{index % _COLOURS}" for action, index in zip(self.policy.actions, indices, strict=True)}

    def _performance(self, columns: list[int]) -> RulePerformance | None:
        if self.losses is None:
            return None
        return _BestRule(self.policy, self.losses, columns).performances(self.rule.state, None)["least_loss"]
