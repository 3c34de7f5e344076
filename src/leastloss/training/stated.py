"""From a problem that states its likelihoods to a policy, with no rows and no fit."""

from collections import Counter
from dataclasses import replace

import numpy as np

from leastloss.formulas.formula import formula_kinds
from leastloss.models.stated import Factor, StatedModel
from leastloss.policy.minimax import ONLY_A_DEVICE, StateRisks
from leastloss.problem.spec import ProblemSpec
from leastloss.tables import Column, Notation
from leastloss.training.fitted import FittedNumberPolicy, FittedPolicy
from leastloss.training.pricing import priced_by_likelihoods
from leastloss.utils import Floats, InputError, find, key


def stated_policy(problem: ProblemSpec, least_favourable: Floats | None = None) -> FittedPolicy:
    """Return the policy whose model is the problem's own likelihoods. Refuse a problem that states none.

    A minimax policy keeps its prior in the place of counts. It is searched for, unless `least_favourable` gives it.
    """
    if problem.number_prior:
        return _number_policy(problem)
    if not problem.is_stated:
        raise InputError(
            "missing",
            "{source} states no likelihoods, so it needs rows to learn from. "
            "Fit it first: leastloss fit PROBLEM DATA -o POLICY.",
        ).format(source=problem.source)
    states, factors = problem.stated_states, []
    columns: list[Column] = []
    tested = set(map(key, problem.tested))
    for name, statement in problem.likelihoods.items():
        indices = range(len(columns), len(columns) + len(statement.columns))
        factors.append(Factor(statement.observable, tuple(indices), problem.copy_chance(name)))
        columns += statement.columns
    for name, count in Counter(key(column.name) for column in columns).items():
        if count > 1:
            raise InputError("duplicate", "{source}: two likelihoods are of {name!r}. Keep one.").format(
                source=problem.source, name=name
            )
    problem.check_observations([column.name for column in columns])
    columns = [replace(column, is_tested=key(column.name) in tested) for column in columns]
    kinds = formula_kinds(problem.formulas_over(states), {column.name: column.kind for column in columns}, None)
    model = StatedModel(tuple(factors), len(states))
    notations = {key(column.name): Notation(takes_truths=False) for column in columns if column.kind == "number"}
    policy = FittedPolicy(problem, states, np.ones(len(states)), tuple(columns), model, kinds, notations=notations)
    if problem.is_minimax:
        prior = StateRisks(policy).least_favourable_prior() if least_favourable is None else least_favourable
        return replace(policy, counts=prior, notes=(ONLY_A_DEVICE,))
    return policy if problem.choice else priced_by_likelihoods(policy)


def _number_policy(problem: ProblemSpec) -> FittedNumberPolicy:
    """Return the policy of a stated belief about a number. What its likelihoods read besides must be plain numbers."""
    from leastloss.policy.quantity.stated import StatedNumberModel

    assert problem.number_prior is not None
    likelihoods = tuple(problem.number_likelihoods.values())
    formulas = [formula for each in likelihoods for formula in each.formulas]
    kinds, inputs = formula_kinds(formulas, {}, None), dict[str, Column]()
    for formula, name in ((each, name) for each in formulas for name in each.columns):
        if kinds[key(name)] != "number" or find(name, problem.number_likelihoods):
            raise InputError(
                "bad_formula", "{place} reads {name!r}. Read only {number!r}, and numbers that have no likelihood."
            ).format(place=formula.place, name=name, number=problem.number)
        inputs.setdefault(key(name), Column(name, "number", is_stated=True))
    columns = (*(each.column for each in likelihoods), *inputs.values())
    (model := StatedNumberModel(problem.number_prior, likelihoods, columns)).check()
    kinds = formula_kinds(problem.formulas_over(()), {column.name: column.kind for column in columns}, None)
    notations = {key(column.name): Notation(takes_truths=False) for column in columns if column.kind == "number"}
    return FittedNumberPolicy(problem, (), np.ones(1), columns, model, kinds, notations=notations)
