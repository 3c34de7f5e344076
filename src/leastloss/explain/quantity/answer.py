"""The answer for one case, where the state or the action is a number."""

import math
from dataclasses import dataclass
from itertools import compress, pairwise

import numpy as np

from leastloss.explain.answer import CaseSummary
from leastloss.explain.belief_updates import BeliefUpdate, belief_updates
from leastloss.explain.quantity.reasons import DecidedNumbers, Influence, case_influences
from leastloss.explain.quantity.updates import NumberUpdate, stages, update_between
from leastloss.explain.quantity.working import Working
from leastloss.policy.case import Case
from leastloss.policy.core import PolicyBase, PolicyCore
from leastloss.policy.losses import check_no_totals
from leastloss.policy.quantity.losses import NumberLosses
from leastloss.policy.rules import rules_applied
from leastloss.problem.choice import ESTIMATE
from leastloss.tables import RowNotes, unfamiliar_note
from leastloss.theory.belief import Belief
from leastloss.theory.loss_table import LossTable
from leastloss.theory.quantity.quadrature import Quadrature
from leastloss.utils import Message, joined, tr

_LEVELS = {"q10": 0.1, "q50": 0.5, "q90": 0.9, "median": 0.5, "low": 0.025, "high": 0.975}


@dataclass(frozen=True)
class NumberAnswer(CaseSummary):
    """The decision for one case where the state or the action is a number, from `Policy.ask`. It prints as a report.

    Attributes
    ----------
    action : float or str
        The number, or the named action, of least expected loss among those that the bounds and the rules allow.
    expected_loss : float, or dict of str to float
        That of the chosen number, or of every named action. A gain is a negative loss. Under a risk tolerance, it is
        the certain equivalent.
    estimates : dict of str to float, or None
        If the state is a number, its "mean", "q10", "q50", "q90" and "median", and the "low" and "high" ends of its
        central 95%. A stated belief has a "mode" too. A mean that is infinite is None.
    posterior : Belief or None
        The probability of each class, or of each value that a stated prior lists.
    state, choice : str or None
        The names of the state and of the action, for each that is a number.
    nearby : tuple of (float, float)
        The chosen number and some on each side, each with its expected loss.
    bounds : (float or None, float or None), or None
        The least and the greatest number that could be chosen in this case.
    margin : float or None
        For named actions, how much more the runner-up is expected to lose.
    rule : str or None
        The names of the rules that applied to the case, parted by commas.
    forbidden : tuple of str
        The named actions that those rules do not allow.
    steps : tuple
        Bayes' rule for each observation in turn. With classes, they are as in `Answer`. With a stated belief about a
        number, each has the `prior`, `likelihood` and `posterior` at some `values`, the likelihood's `maximum`, and
        the `action` at that point.
    reasons : tuple of Influence
        For a learned model, the `text` of each cell and its `effect` on the mean, or on the log odds of a `state`.
        What most favours the action is first.
    causes : tuple of str
        For a learned model, what decided where the evidence did not: a rule, a bound, the loss or the prior.
    unknown : tuple of str
        The columns that were not observed.
    gains : bool
        Whether the problem was written in gains, so that the report shows losses negated.
    notes : tuple of str
        Remarks on the case, such as a category that training never saw.

    Examples
    --------
    >>> demand, costs = {"family": "poisson", "mean": 20}, {"too_low": 2, "too_high": 1}
    >>> answer = ll.Problem(prior={"demand": demand}, choose={"stock": costs}).policy().ask()
    >>> answer.action, answer.estimates["q90"]
    (22.0, 26.0)
    """

    action: float | str
    expected_loss: float | dict[str, float]
    estimates: dict[str, float | None] | None
    posterior: Belief | None
    state: str | None
    choice: str | None
    nearby: tuple[tuple[float, float], ...]
    bounds: tuple[float | None, float | None] | None
    margin: float | None
    rule: str | None
    forbidden: tuple[str, ...]
    steps: tuple[BeliefUpdate, ...] | tuple[NumberUpdate, ...]
    reasons: tuple[Influence, ...]
    causes: tuple[str, ...]
    unknown: tuple[str, ...]
    gains: bool
    notes: tuple[str, ...]

    @property
    def choice_label(self) -> str:
        """The chosen number's name as people read it. Only the default name is translated."""
        return tr("estimate") if self.choice == ESTIMATE else self.choice or ""


def ask_number(policy: PolicyBase, case: Case, working: Working | None = None) -> NumberAnswer:
    """Return the answer for one case, and refuse one that has no best action. A caller may share its `working`."""
    check_no_totals(policy, Message("ask sees one case"))
    problem, working = policy.problem, working or Working(policy, case)
    decided, nearby, bounds, forbidden = working.decision, list[tuple[float, float]](), None, tuple[str, ...]()
    expected: float | dict[str, float] = decided.expected_loss.item()
    losses: NumberLosses | LossTable
    if isinstance(working.losses, NumberLosses):
        losses = working.losses
        pairs = zip(*(each.tolist() for each in working.nearby(2)), strict=True)
        nearby = [(action, loss) for action, loss in pairs if math.isfinite(loss)]
        bounds = _finite(working.losses.feasible.lows.item()), _finite(working.losses.feasible.highs.item())
    else:
        losses = table = working.loss_table(working.quadrature, RowNotes(1))
        expected = dict(zip(policy.actions, table.acting.ravel().tolist(), strict=True))
        forbidden = tuple(compress(policy.actions, ~table.permissions.actions[:, 0])) if table.permissions else ()
    features = case.features()
    texts = enumerate(zip(policy.columns[len(features.cells) :], features.texts, strict=True))
    unfamiliar = [
        joined([unfamiliar_note(c.name), "."], "") for j, (c, text) in texts if policy.model.unfamiliar(j, text).item()
    ]
    explained = DecidedNumbers(case.checked_row(), features, losses, decided.actions)
    causes, reasons = ((), ()) if problem.is_stated else case_influences(policy, explained)
    return NumberAnswer(
        action=working.action_in(decided),
        expected_loss=expected,
        estimates=estimates_of(working),
        posterior=_posterior(working),
        state=problem.number,
        choice=problem.choice.name if problem.choice else None,
        nearby=tuple(nearby),
        bounds=bounds,
        margin=_finite(decided.margins.item()),
        rule=rules_applied(policy, decided.rules[:, 0]),
        forbidden=forbidden,
        steps=_steps(working),
        reasons=reasons,
        causes=causes,
        unknown=tuple(column.name for j, column in enumerate(policy.columns) if j not in case.first_cells),
        gains=policy.losses.sign < 0,
        notes=(*case.notes, *unfamiliar),
    )


def estimates_of(working: Working) -> dict[str, float | None] | None:
    """Return the `estimates` of a `NumberAnswer`."""
    if working.policy.states:
        return None
    beliefs = working.quadrature.beliefs
    quantiles = dict(zip(_LEVELS, beliefs.quantiles(list(_LEVELS.values()))[:, 0].tolist(), strict=True))
    mode = {"mode": working.observed.greatest("posterior")} if working.observed else {}
    return {"mean": _finite(beliefs.mean().item()), **quantiles, **mode}


def _posterior(working: Working) -> Belief | None:
    prior, states = working.policy.problem.number_prior, list[object](working.policy.states)
    if prior is not None and prior.frozen is None and prior.values is not None:
        states = [int(value) if value.is_integer() else value for value in prior.values.tolist()]
    return Belief(dict(zip(states, working.quadrature.outcomes[1][:, 0].tolist(), strict=True))) if states else None


def _steps(working: Working) -> tuple[BeliefUpdate, ...] | tuple[NumberUpdate, ...]:
    if working.observed is None:
        policy = working.policy
        return tuple(belief_updates(policy, working.case)) if policy.states and isinstance(policy, PolicyCore) else ()
    updates = []
    for before, after in pairwise(stages(working.observed)):
        decided = working.decided(Quadrature(after.belief), notes := RowNotes(1))
        updates.append(update_between(before, after, None if notes.rejected.any() else working.action_in(decided)))
    return tuple(updates)


def _finite(value: float) -> float | None:
    return value if np.isfinite(value) else None
