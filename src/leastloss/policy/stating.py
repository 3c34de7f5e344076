"""From a problem that states its likelihoods to a policy, with no rows and no fit."""

import numpy as np

from leastloss.errors import InputError, quoted
from leastloss.models.stated import Part, Stated
from leastloss.names import key
from leastloss.policy.calculator import written_kinds
from leastloss.policy.policy import Policy
from leastloss.policy.problem import Problem
from leastloss.tables.schema import Column


def stated_policy(problem: Problem) -> Policy:
    if not problem.is_stated or problem.prior is None:
        raise InputError(
            f"{problem.source} states no likelihoods, so it needs rows to learn from. "
            "Fit it first: leastloss fit PROBLEM DATA -o POLICY."
        )
    states, parts = tuple(problem.prior), []
    columns: list[Column] = []
    for name, statement in problem.likelihoods.items():
        own = range(len(columns), len(columns) + len(statement.columns))
        parts.append(Part(statement.observable, tuple(own), problem.copy_chance(name)))
        columns += statement.columns
        for column in statement.columns:
            if sum(key(other.name) == key(column.name) for other in columns) > 1:
                raise InputError(f"{problem.source}: two likelihoods are of {quoted(column.name)}. Keep one.")
    problem.check_observations([column.name for column in columns])
    losses = problem.losses_over(states)
    losses.grid(states)
    kinds = written_kinds(filter(None, (*losses.formulas, problem.baseline_over(losses.actions))))
    kinds |= {key(column.name): column.kind for column in columns if key(column.name) in kinds}
    return Policy(problem, states, np.ones(len(states)), tuple(columns), Stated(tuple(parts), len(states)), kinds)
