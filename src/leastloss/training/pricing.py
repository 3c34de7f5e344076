"""Finding a policy's prices outside `fit`: from stated likelihoods, or on rows that are given for it."""

from typing import TypeVar

import numpy as np

from leastloss.datasets.labelled import outcomes
from leastloss.evaluation.requirements import RequiredRows
from leastloss.evaluation.row_losses import EvaluationSet, HeldOutFold
from leastloss.evaluation.selection import unlabelled_actions
from leastloss.io.read import read_table
from leastloss.models.training_set import TrainingSet
from leastloss.policy.constraints import unmet
from leastloss.policy.core import PolicyCore, RequirementFigures
from leastloss.policy.decide import decide_table
from leastloss.policy.losses import loss_table
from leastloss.problem.limits import FLOATS_AT_ONCE
from leastloss.tables import Features, Row, RowNotes, Table, case_weights
from leastloss.theory.constraints.pricing import EXACT_PRECISION, kept_prices
from leastloss.theory.loss_table import LossTable
from leastloss.theory.regions import chooser
from leastloss.theory.risk import ActionRates, Experiment
from leastloss.utils import Flags, Floats, InputError, Ints, Message, find, key

AnyPolicy = TypeVar("AnyPolicy", bound=PolicyCore)

_MOST_DRAWS = 20_000  # per state
_MOST_LOSSES = 1_000_000_000  # that are weighed, over all draws
_BANDS = 400
_UNDER_THE_LIKELIHOODS = Message("under these likelihoods")


def priced_on_table(policy: AnyPolicy, table: Table) -> AnyPolicy:
    """Return the policy with its prices set on a table's rows.

    If most rows have a state, whatever their action, those rows are used, reweighted to any stated prior. Otherwise
    all are taken as they come, each with a state that is drawn from its posterior.
    """
    if policy.problem.number:
        return _priced_on_beliefs(policy, table)
    decided, _, notes = decide_table(policy, table)
    weights, name, prior = case_weights(policy.problem.weight, table) * ~notes.rejected, policy.problem.state, None
    check_decidable(table, weights > 0, Message("it cannot set a price"))
    states = (np.cumsum(decided.posterior, axis=0)[:-1] < np.random.default_rng(0).random(len(table))).sum(axis=0)
    if name and table.find(name) and (policy.problem.prior is not None or policy.problem.requirements):
        codes, labels = outcomes(table, name, policy.states)
        is_fair = (codes >= 0).mean() > 0.5 and not unlabelled_actions(decided.actions, codes >= 0, weights)
        if is_fair and {*map(key, labels)} == {*map(key, policy.states)}:
            states = np.array([list(map(key, policy.states)).index(key(label)) for label in labels])[codes]
            weights, prior = weights * (codes >= 0), policy.stated_prior
    some, where = table.take(rows := np.flatnonzero(weights)), Message("in {source}", source=table.source)
    return _priced_on(policy, some, Features.read(some, policy.columns), states[rows], weights[rows], prior, where)


def _priced_on_beliefs(policy: AnyPolicy, table: Table) -> AnyPolicy:
    """Return `priced_on_table` for a state that is a number. No share is of one state, so the rows need none."""
    from leastloss.policy.quantity.decide import decide_numbers

    _, losses, notes = decide_numbers(policy, table)
    assert isinstance(losses, LossTable)
    weights = case_weights(policy.problem.weight, table) * ~notes.rejected
    check_decidable(table, weights > 0, Message("it cannot set a price"))
    rows = TrainingSet((), Features(np.empty((0, len(table)))), np.zeros(len(table), np.intp), 1, weights)
    fold = HeldOutFold(weights, policy.model, np.zeros(1), np.ones((1, len(table))))
    held_out = EvaluationSet(policy, table, rows, [fold], losses, notes, "given", None, None).held_out_losses(
        np.ones(1)
    )
    required = RequiredRows(policy, held_out, float(weights.sum()), float(weights.mean()))
    return policy.priced_as(None, required.figures(required.priced(Message("in {source}", source=table.source))))


def check_decidable(table: Table, is_decided: Flags, result: Message) -> None:
    """Refuse a table in which no row is decided. `result` says what follows from that."""
    if not is_decided.any():
        raise InputError("too_little_data", "{source} has no row that can be decided, so {result}. Add some.").format(
            source=table.source, result=result
        )


def _priced_on(
    policy: AnyPolicy,
    table: Table,
    features: Features,
    states: Ints,
    weights: Floats,
    prior: Floats | None,
    where: Message,
) -> AnyPolicy:
    """Return the policy with the prices that meet its requirements and review's capacity on these rows.

    `states` and `weights` are (n_rows,). The rows are reweighted to the `prior`, if there is one.
    """
    losses = loss_table(policy, table, notes := RowNotes(len(table)))
    rows = TrainingSet(policy.columns, features, states, len(policy.states), weights)
    fold = HeldOutFold(weights, policy.model, policy.prior.logs)
    held_out = EvaluationSet(policy, table, rows, [fold], losses, notes, "given", prior, None).held_out_losses(
        np.ones(len(policy.states))
    )
    required = RequiredRows(
        policy, held_out, np.nan if where is _UNDER_THE_LIKELIHOODS else float(weights.sum()), float(weights.mean())
    )
    priced = required.priced(where)
    return policy.priced_as(priced.losses.review, required.figures(priced))


def priced_by_likelihoods(policy: AnyPolicy) -> AnyPolicy:
    """Return a stated policy with its prices, which are exact if they can be, and else found on simulated cases.

    No cases can be drawn where a formula reads any other column. Review then has no price, so that only a batch's
    queue holds, and a required share waits for rows.
    """
    likelihoods, states, names = policy.model.likelihoods, len(policy.states), [each.name for each in policy.columns]
    assert likelihoods is not None
    if not policy.problem.has_prices or not all(find(name, names) for each in policy.formulas for name in each.columns):
        return policy
    if exact := _exactly_priced(policy):
        return exact
    widest = max((len(each.columns) for each in policy.problem.likelihoods.values()), default=1)
    floats, losses = states * max(states * widest, len(policy.columns)), states**2 * len(policy.actions)
    draws, rng = max(min(FLOATS_AT_ONCE // floats, _MOST_LOSSES // losses, _MOST_DRAWS), 1), np.random.default_rng(0)
    cells = np.hstack([likelihoods.draw(state, draws, rng) for state in range(states)])
    if policy.problem.tests:
        cells = np.array([_banded(line) for line in cells])
    columns = {"simulated case": np.zeros(cells.shape[1])} | {
        column.name: np.array(column.categories)[line.astype(int)] if column.categories else line
        for column, line in zip(policy.columns, cells, strict=True)
        if any(find(column.name, each.columns) for each in policy.formulas)
    }
    truth, table = np.repeat(np.arange(states), draws), read_table(columns)
    weights = np.ones(len(truth))
    return _priced_on(
        policy, table, Features(cells), truth, weights, policy.prior.probabilities, _UNDER_THE_LIKELIHOODS
    )


def _banded(values: Floats) -> Floats:
    """Return each value as the middle one of its narrow band, so that there are few distinct beliefs to plan from."""
    middles = np.quantile(values, (np.arange(_BANDS) + 0.5) / _BANDS, method="lower")
    bands = np.searchsorted(np.sort(values), values) * _BANDS // len(values)
    return values if len(np.unique(values)) <= _BANDS else np.asarray(middles[bands])


def _exactly_priced(policy: AnyPolicy) -> AnyPolicy | None:
    """Return the policy with the exact prices of its required shares, or None unless a rule's rates can be had."""
    problem, likelihoods, prior = policy.problem, policy.model.likelihoods, policy.prior.probabilities
    assert likelihoods is not None
    if policy.formulas or problem.tests or problem.totals or problem.capacity is not None:
        return None
    losses, requirements = loss_table(policy, Row({}), RowNotes(1)), problem.requirements
    prospects = likelihoods.predictive({}, range(len(policy.columns))).values()
    experiment = Experiment([each for ((_, each),) in prospects if each], len(prior))
    paid, _, actions, utility = losses.plans()
    counted = np.array([np.outer(prior * each.states, each.penalised[actions]) for each in losses.constraints])
    most = np.array([prior @ each.states for each in losses.constraints])
    limits = most * [1 - each.bound if each.is_floor else each.bound for each in requirements.values()]

    def rates_at(prices: Floats) -> ActionRates:
        rule = chooser(policy.prior.logs, losses.at_prices(np.append(prices, 0)).plans().priced[:, :, 0])
        return experiment.rates(rule, len(actions))

    def outcome(prices: Floats) -> tuple[float, Floats]:
        rates = rates_at(prices)
        risk = utility.certain_equivalent(np.array([rates.risk(prior, paid[:, :, 0])])).item()
        return risk, (counted * rates.chances).sum(axis=(1, 2)) - limits - 1e-12 * most

    def search(applies: Flags, priorities: Floats | None = None) -> Floats:
        """Return the prices that meet the requirements which apply."""
        spread, count, regret = np.eye(len(limits))[:, applies], int(applies.sum()), losses.usual_regret

        def of_some(prices: Floats) -> tuple[float, Floats]:
            risk, excess = outcome(spread @ prices)
            return risk, excess[applies]

        ones = np.ones(count)
        given = ones if priorities is None else priorities
        return spread @ kept_prices(of_some, regret * ones, given, ones > 0, regret, EXACT_PRECISION)[0]

    def achieved(excess: Floats) -> list[float | None]:
        used = zip(requirements.values(), (limits + excess + 1e-12 * most).tolist(), most.tolist(), strict=True)
        return [each.achieved(*pair) for each, *pair in used]

    def nearest(priorities: Floats) -> tuple[Floats, Floats]:
        excess = outcome(search(every, priorities))[1]
        return excess, np.array(achieved(excess), float)

    if rates_at(0 * limits).draws is not None:
        return None
    risk, excess = outcome(prices := search(every := np.ones(len(limits), bool)))
    if (excess > 0).any():
        raise unmet(policy, list(requirements), nearest, _UNDER_THE_LIKELIHOODS, digits=3)
    figures = {}
    for index, ((name, each), share) in enumerate(zip(requirements.items(), achieved(excess), strict=True)):
        cost = risk - outcome(search(np.arange(len(limits)) != index))[0] if prices[index] else 0.0
        figures[name] = RequirementFigures(each.written, float(prices[index]), share, None, cost)
    return policy.priced_as(policy.review, figures)
