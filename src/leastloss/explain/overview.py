"""What a policy holds and where its actions change, as one overview."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np

from leastloss.explain.equations import Equation, equations
from leastloss.explain.first_steps import first_steps
from leastloss.explain.model_summary import Conjunction, EvidenceTable, conjunctions, evidence_tables
from leastloss.explain.rule_comparison import ActionRegion, RocCurve, RuleComparison, RulePerformance
from leastloss.explain.thresholds import DecisionRule, decision_rule
from leastloss.explain.whole.model import WholeModel, whole_model
from leastloss.models.base import Component
from leastloss.policy.case import Case
from leastloss.policy.core import PolicyCore, RequirementFigures, column_index
from leastloss.policy.minimax import ONLY_A_DEVICE, StateRisks, WorstCase
from leastloss.policy.plans.next_test import TestValues, plan_of, value_tests
from leastloss.policy.plans.pathway import simulated_pathway
from leastloss.problem import entries
from leastloss.problem.limits import check_losses
from leastloss.theory.belief import Belief
from leastloss.theory.loss_table import LossTable
from leastloss.theory.plans.tree import Plan
from leastloss.utils import Floats, InputError, Message, Summary, find, key

_MOST_BOUNDARIES = 15
_DRAWS, _MOST_TRIED = 2000, 200


@dataclass(frozen=True)
class Boundary:
    """The boundary between two actions: `action` beats `other` where Σ weight × p(state) is below 0."""

    action: str
    other: str
    weights: dict[str, float]


@dataclass(frozen=True)
class Overview(Summary):
    """A policy's model, rule, decision regions and risk. Get one from `Policy.show`. It prints as a report.

    The fields from `observed` to `rules` are of a rule that sees only the columns in `by`. They need losses that are
    known and do not depend on those columns. All but `outcomes` also need stated likelihoods, or just one number.
    A field that cannot be worked out is None or empty.

    Attributes
    ----------
    prior : Belief
        The probability of each state before anything is observed.
    model : str
        The name of the model.
    likelihoods : dict
        The stated likelihoods as they were written, by observation and then by state.
    columns : dict of str to str
        The kind of each column that gives evidence.
    rule : DecisionRule
        The losses as written (`amounts`), and the actions that are `never_best`. With two states, its `spans` give
        the `low` and `high` probability of `state` between which each `action` is best.
    boundaries : tuple of Boundary
        With more than two states and a few actions, the beliefs at which each action beats each other one.
    observed : tuple of str
        The columns that `rules` see.
    is_count : bool
        Whether they see just one count, so that each region includes both its ends.
    regions : tuple of ActionRegion, or None
        For one number, the `low` and `high` values between which each `action` is best. None there is no bound.
    outcomes : dict of str to str, or None
        For one category, the best action after each result.
    bayes_risk : float or None
        The expected loss per case of the least-loss rule, as the model has it. A gain is a negative loss.
    standard_error : float or None
        The standard error of the Bayes risk, if it was simulated.
    rules : dict of str to RulePerformance, or None
        The `risk`, error rates and `regions` of the rules "maximum_likelihood", "most_probable", "least_loss" and,
        if one was proposed, "cut".
    equations : tuple of Equation
        For a few stated normals, the boundary between each `action` and an `other`: as `text`, and as the `terms` of
        the column that it is `solved_for`.
    roc : RocCurve or None
        With two states, the ROC `curve` of the rarer `state`, its `area`, and the point of each of the `rules`.
    worst_case : WorstCase or None
        Under `prior = "minimax"`, the policy's `risk` in its worst state and `by_state`, whatever `by` names; the
        `lower_bound` for any rule; and whether `lots_do_better`, or some `safer_action` does if it is always taken.
    worths : TestValues or None
        For stated likelihoods, the `tests`, `next_test` and `perfect_information` of an `Answer` to an empty case.
    plan : Plan or None
        For a problem with tests, the pathway from what is known for free to the action, as `Answer.plan` has it. With
        two states, its `first_steps` give the `low` and `high` chance between which each `test` or `action` is best.
        For a learned model it is a small tree fitted to the plan (`is_pathway`), with `notes` on following it and, if
        fitting measured them, its `held_out_loss` and the `policy_held_out_loss`.
    requirements : dict of str to RequirementFigures
        Each requirement's `price`, the share or total `achieved`, a share's 95% `interval`, and its `cost` per case.
    held_out_loss : float or None
        The loss per row on the rows that fitting held out.
    components : tuple of Component
        For a "gaussian" or "mixture" model, the normal components of each state's density.
    evidence_tables : tuple of EvidenceTable
        For a learned model, each column's `evidence` at some of its `values`, with the strongest column first.
        Like `components` and `conjunctions`, they are a summary.
    conjunctions : tuple of Conjunction
        For a scorecard, the further `evidence` where some `conditions` meet, and the `share` of rows in which they do.
    whole_model : WholeModel or None
        For a learned model, every number that turns a row into a posterior: its `parts`, the calibration's `stages`
        and the `prior`. `not_listed` names whatever else decides, such as trees.
    version : str or None
        The policy's version.
    notes : tuple of str
        Remarks on the figures, such as why some are left out.

    Examples
    --------
    >>> scan = {"ill": {"positive": 0.9, "negative": 0.1}, "well": {"positive": 0.2, "negative": 0.8}}
    >>> overview = ll.Problem(prior={"ill": 0.3, "well": 0.7}, likelihood={"scan": scan}).policy().show()
    >>> overview.outcomes, round(overview.bayes_risk, 2)
    ({'positive': 'ill', 'negative': 'well'}, 0.17)
    >>> [region.action for region in ll.Policy.load("credit.policy").show(by="duration_months").regions]
    ['approve', 'decline']
    """

    prior: Belief
    model: str
    likelihoods: dict[str, dict[str, dict[str, Any]]]
    columns: dict[str, str]
    rule: DecisionRule
    boundaries: tuple[Boundary, ...] = ()
    observed: tuple[str, ...] = ()
    is_count: bool = False
    regions: tuple[ActionRegion, ...] | None = None
    outcomes: dict[str, str] | None = None
    bayes_risk: float | None = None
    standard_error: float | None = None
    rules: dict[str, RulePerformance] | None = None
    worths: TestValues | None = None
    held_out_loss: float | None = None
    components: tuple[Component, ...] = ()
    evidence_tables: tuple[EvidenceTable, ...] = ()
    notes: tuple[str, ...] = ()
    conjunctions: tuple[Conjunction, ...] = ()
    plan: Plan | None = None
    requirements: dict[str, RequirementFigures] = field(default_factory=dict)
    equations: tuple[Equation, ...] = ()
    roc: RocCurve | None = None
    worst_case: WorstCase | None = None
    version: str | None = None
    whole_model: WholeModel | None = field(default=None, repr=False)


def show(
    policy: PolicyCore,
    case: Case,
    by: Sequence[str] | str,
    cut: object,
    held_out: tuple[DecisionRule, float] | None,
    pathway: Plan | None = None,
) -> Overview:
    """Return the policy's overview.

    `held_out` has the rule and the loss that were found on held-out rows, and `pathway` the tree, if there are any.
    """
    columns = observed_columns(policy, by)
    figures: dict[str, Any]
    if any(key(policy.columns[each.column].name) not in policy.formula_kinds for each in case.observations):
        raise InputError("unsupported", "show takes only the values that the losses depend on. For one case, use ask.")
    if (missing := case.missing_loss_inputs()) and cut is None:
        rule = held_out[0] if held_out else decision_rule(policy, None)
        note = (
            Message("The losses differ by row. To see one row's thresholds, add {name}=VALUE.", name=missing[0])
            if rule.varies
            else Message("The losses differ by row, but the thresholds do not.")
        )
        figures = {"rule": rule, "notes": (note,)}
    else:
        figures = _figures(policy, case, columns, cut, pathway)
    figures.setdefault("plan", pathway)
    if policy.problem.is_minimax:
        figures |= {"worst_case": StateRisks(policy).worst_case(), "notes": (ONLY_A_DEVICE,)}
    return Overview(
        prior=policy.prior,
        model=policy.model.name,
        likelihoods={name: each.written for name, each in policy.problem.likelihoods.items()},
        columns={column.name: column.kind for column in policy.columns},
        held_out_loss=held_out[1] if held_out else None,
        components=tuple(policy.model.main_part.components(policy.columns, policy.states)),
        evidence_tables=evidence_tables(policy),
        conjunctions=conjunctions(policy),
        whole_model=whole_model(policy),
        requirements={
            name: policy.requirements.get(name) or RequirementFigures(each.written, None, None)
            for name, each in policy.problem.requirements.items()
        },
        **figures,
    )


def observed_columns(policy: PolicyCore, by: Sequence[str] | str) -> list[int]:
    """Return the indices of the columns named in `by`, or of all columns if it names none."""
    named = dict.fromkeys(column_index(policy, name) for name in entries.names(by, "by"))
    return list(named or range(len(policy.columns)))


def _figures(policy: PolicyCore, case: Case, columns: list[int], cut: object, pathway: Plan | None) -> dict[str, Any]:
    """Return the fields of an `Overview` that depend on the losses, as far as they can be worked out."""
    check_losses((losses := case.losses(needs_conditions=False)).acting, policy.losses.place)
    rule, comparison = decision_rule(policy, losses), RuleComparison(policy, losses, columns)
    if cut is not None and comparison.marginal is None:
        raise InputError("unsupported", "A cut needs one observation that is a number. Choose it with --by COLUMN.")
    figures: dict[str, Any] = {"rule": rule, "boundaries": _boundaries(policy, losses.acting[:, :, 0], rule)}
    names, is_stated = tuple(policy.columns[column].name for column in columns), policy.problem.is_stated
    if in_losses := [name for formula in policy.losses.formulas for name in formula.columns if find(name, names)]:
        if _thresholds_move(policy, case, in_losses):
            note = Message(
                "The losses depend on {name} itself, so the thresholds hold for this value only.", name=in_losses[0]
            )
        else:
            note = Message(
                "The losses depend on {name} itself, so the risk is left out. "
                "The thresholds are the same over its usual range.",
                name=in_losses[0],
            )
        return figures | {"notes": (note,)}
    if not any(
        find(name, names) for each in policy.problem.requirements.values() if each.where for name in each.where.columns
    ):
        figures["plan"] = _plan(policy, case, losses, columns, pathway)
    if in_conditions := [
        name for formula in policy.problem.conditions for name in formula.columns if find(name, names)
    ]:
        note = Message(
            "A rule or a requirement depends on {name}, so the thresholds do not hold for all its values.",
            name=in_conditions[0],
        )
        return figures | {"notes": (note,)}
    figures["outcomes"] = comparison.outcomes()
    if comparison.marginal is None and not is_stated:
        return figures
    if not is_stated and (blank := policy.columns[columns[0]].blank_share):
        note = Message(
            "The risks are of rows that have {name}. In training, {share:.0%} did not.", name=names[0], share=blank
        )
        figures["notes"] = (note,)
    rules = comparison.performances(rule.state, None if cut is None else entries.amount(cut, Message("The cut")))
    return figures | {
        "observed": names,
        "is_count": comparison.marginal is not None and comparison.marginal.is_discrete,
        "regions": rules["least_loss"].regions,
        "bayes_risk": rules["least_loss"].risk,
        "standard_error": rules["least_loss"].standard_error,
        "rules": rules,
        "equations": equations(policy, losses, rule, columns),
        "roc": comparison.roc(rule.state, rules) if rule.state and columns else None,
        "worths": _worths(policy, case, losses) if is_stated else None,
    }


def _plan(policy: PolicyCore, case: Case, losses: LossTable, columns: list[int], pathway: Plan | None) -> Plan | None:
    """Return the pathway of a case that has had no test. It shows for free those `columns` that no test reveals."""
    untested, free = (
        case.awaiting_tests(policy.prior.probabilities, losses),
        [j for j in columns if not policy.columns[j].is_tested],
    )
    if policy.problem.is_stated or not policy.problem.tests:
        plan = plan_of(policy, untested, {}, free)
    else:
        plan = pathway or simulated_pathway(policy, untested)
    return plan and replace(plan, first_steps=first_steps(policy, untested))


def _worths(policy: PolicyCore, case: Case, losses: LossTable) -> TestValues:
    untested = case.awaiting_tests(policy.prior.probabilities, losses)
    return value_tests(policy, policy.prior, untested, {})


def _thresholds_move(policy: PolicyCore, case: Case, names: Sequence[str]) -> bool:
    """Return whether the case's thresholds change when any one of these columns takes other values."""
    tables = [case.losses(False).acting]
    for name in dict.fromkeys(names):
        if not (values := _values_to_try(policy, column_index(policy, name))):
            return True
        for value in values[:: -(-len(values) // _MOST_TRIED)] + values[-1:]:
            with suppress(InputError):  # the loss has no value there
                tables.append(replace(case, pairs=[(name, value), *case.pairs]).losses(False).acting)
    return decision_rule(policy, replace(case.losses(False), acting=np.concatenate(tables, axis=2))).varies


def _values_to_try(policy: PolicyCore, index: int) -> list[Any]:
    """Return a column's categories, its quantiles in training, or values drawn from its stated likelihoods."""
    column, likelihoods = policy.columns[index], policy.model.likelihoods
    if column.categories or likelihoods is None:
        return [*column.categories, *(column.format_value(x) if column.kind == "date" else x for x in column.quantiles)]
    rng, count = np.random.default_rng(0), max(_DRAWS // len(policy.states), 1)
    return sorted(x for state in range(len(policy.states)) for x in likelihoods.draw(state, count, rng)[index].tolist())


def _boundaries(policy: PolicyCore, table: Floats, rule: DecisionRule) -> tuple[Boundary, ...]:
    """Return the boundary of each pair of actions that can be best. `table` is the losses: (n_actions, n_states).

    There are none with two states, where thresholds say the same, or if the pairs are too many to read.
    """
    viable = {name: row for name, row in zip(policy.actions, table, strict=False) if name not in rule.never_best}
    if rule.state is not None or len(viable) * (len(viable) - 1) > 2 * _MOST_BOUNDARIES:
        return ()
    return tuple(
        Boundary(action, other, dict(zip(policy.states, (viable[action] - viable[other]).tolist(), strict=True)))
        for action, other in combinations(viable, 2)
    )
