"""The overview of a policy whose state or action is a number."""

from dataclasses import dataclass, field
from typing import Any

from leastloss.explain.model_summary import EvidenceTable, evidence_tables
from leastloss.explain.quantity.answer import estimates_of
from leastloss.explain.quantity.effects import Effect, effects
from leastloss.explain.quantity.working import Working
from leastloss.explain.whole.model import WholeModel, whole_model
from leastloss.policy.case import Case
from leastloss.policy.core import PolicyBase, PolicyCore
from leastloss.theory.belief import Belief
from leastloss.utils import InputError, Message, Summary, find

_ONLY_A_SUMMARY = Message(
    "The curves are averages over the other columns, and are not the whole model. Its pairs of columns, any trees or "
    "words, and the spread about the mean decide too, and are not listed."
)


@dataclass(frozen=True)
class NumberOverview(Summary):
    """A policy whose state or action is a number. `Policy.show` gives it. It prints as a report.

    Attributes
    ----------
    model : str
        The name of the model.
    columns : dict of str to str
        The kind of each column that gives evidence.
    state : str or None
        The name of the state, if it is a number.
    estimates : dict of str to float, or None
        That number's estimates before anything is observed, as `NumberAnswer` has them.
    prior : Belief or None
        The probability of each class, if the states are classes.
    written : dict
        The problem's "prior", "likelihood", "choose", "loss" or "gain", "rules", "require" and "risk_tolerance".
    action : float, str or None
        The best action before anything is observed, and with no total required. None if a formula lacks a value.
    expected_loss : float or None
        Its expected loss. A gain is a negative loss.
    evidence_tables : tuple of EvidenceTable
        For a learned model of classes, as in `Overview`.
    effects : tuple of Effect
        For a learned model of a number: the `means` of the state at some `values` of each column, strongest first.
    gains : bool
        Whether the problem was written in gains, so that the report shows losses negated.
    notes : tuple of str
        Remarks, such as why there is no action.
    version : str or None
        The policy's version.
    whole_model : WholeModel or None
        For a learned model of classes, as in `Overview`. A learned model of a number is not listed in full.

    Examples
    --------
    >>> demand, costs = {"family": "poisson", "mean": 20}, {"too_low": 2, "too_high": 1}
    >>> ll.Problem(prior={"demand": demand}, choose={"stock": costs}).policy().show().action
    22.0
    """

    model: str
    columns: dict[str, str]
    state: str | None
    estimates: dict[str, float | None] | None
    prior: Belief | None
    written: dict[str, Any]
    action: float | str | None
    expected_loss: float | None
    evidence_tables: tuple[EvidenceTable, ...]
    effects: tuple[Effect, ...]
    gains: bool
    notes: tuple[str, ...]
    version: str | None = None
    whole_model: WholeModel | None = field(default=None, repr=False)


def show_number(policy: PolicyBase, case: Case) -> NumberOverview:
    """Return a policy's overview. The case gives the values that formulas need, and is no evidence."""
    problem, notes, action, expected = policy.problem, list(case.notes), None, None
    working = Working(policy, case.unobserved())
    try:
        action, expected = working.action_in(working.decision), working.decision.expected_loss.item()
    except InputError as error:
        notes.append(Message("No action is shown. {reason}", reason=error.message))
    observed = [policy.columns[j].name for j in case.first_cells]
    notes += [
        Message("{name} is not used here: ask takes observations.", name=name)
        for name in observed
        if not find(name, policy.formula_kinds)
    ]
    if problem.number and not problem.is_stated:
        notes.append(_ONLY_A_SUMMARY)
    sections = ("prior", "likelihood", "choose", "loss", "gain", "rules", "require", "risk_tolerance")
    classes = policy if policy.states and isinstance(policy, PolicyCore) else None
    return NumberOverview(
        model=policy.model.name,
        columns={column.name: column.kind for column in policy.columns},
        state=problem.number,
        estimates=estimates_of(working),
        prior=classes.prior if classes else None,
        written={name: value for name, value in problem.to_keys().items() if name in sections and value},
        action=action,
        expected_loss=expected,
        evidence_tables=evidence_tables(classes) if classes else (),
        effects=effects(policy),
        gains=policy.losses.sign < 0,
        notes=tuple(notes),
        whole_model=whole_model(policy),
    )
