"""The SQL from the losses to an action under the rules, the requirements' prices and a risk tolerance.

It mirrors `LossTable.choose`, and leaves the Bayes rule itself to `bayes_rule.py`.
"""

from collections.abc import Mapping
from typing import NamedTuple

from sqlglot import exp

from leastloss.export.sql.bayes_rule import Choice, ReviewTerms, SqlBayesRule
from leastloss.export.sql.cells import CellReader
from leastloss.export.sql.expressions import Sql, Value, case, minus, sql, times, total, variadic
from leastloss.export.sql.formulas import SqlTranslator
from leastloss.export.sql.posterior import ByState
from leastloss.export.sql.query import Query
from leastloss.export.sql.rules import SqlRules
from leastloss.policy.core import PolicyCore
from leastloss.policy.losses import constraint
from leastloss.theory.utility import LARGEST_EXPONENT, WIDEST_SPAN

Lines = Mapping[str, ByState]
"""Amounts by action and state."""


class Chosen(NamedTuple):
    """A row's choice, with what it was made from."""

    choice: Choice
    is_valid: Sql
    """Whether the row has an action."""
    free: Lines
    """The disutilities of the actions but review, with no price and no rule."""
    priced: Lines
    """The disutilities of the actions but review, with the requirements' prices."""
    charges: Lines
    """What those prices add to each loss, review's too; or nothing if they add nothing."""
    applies: dict[str, Value]
    """For each requirement, 1 if the row falls under it, and else 0."""
    paid: SqlBayesRule
    """The Bayes rule by which to act on a review."""


def choice(
    policy: PolicyCore, query: Query, reader: CellReader, belief: ByState, losses: Lines, rules: SqlRules | None
) -> Chosen:
    """Return each row's choice. `losses` has no review."""
    applies = {name: _applies(policy, query, reader, name) for name in policy.problem.requirements}
    charges, tolerance = _charges(policy, applies), policy.problem.risk_tolerance
    origin = _origin(query, reader, losses, tolerance) if tolerance else 0.0

    def lines(name: str, added: Lines) -> Lines:
        amounts = {
            a: {s: total([x, added[a][s]]) if added else x for s, x in line.items()} for a, line in losses.items()
        }
        if tolerance:
            pattern = "EXP(LEAST((x - origin) / r, most))"
            terms = {"origin": origin, "r": tolerance, "most": LARGEST_EXPONENT}
            amounts = {a: {s: sql(pattern, x=x, **terms) for s, x in line.items()} for a, line in amounts.items()}
        return {action: query.let_each(name, f"{name} {action}", line) for action, line in amounts.items()}

    free = lines("paid", {})
    paid_lines = rules.barred("paid", free) if rules else free
    priced = lines("priced", charges) if charges else free
    priced_lines = rules.barred("priced", priced) if rules and charges else priced
    is_valid = reader.is_valid("expected")
    paid = SqlBayesRule(query, belief, paid_lines)
    action, least, margin = (SqlBayesRule(query, belief, priced_lines) if charges else paid).choose()
    expected = paid.expected_loss_of(action) if charges else least
    if tolerance:
        margin = sql("r * LN(1.0 + margin / x)", r=tolerance, margin=margin, x=least)
        expected = sql("origin + r * LN(x)", origin=origin, r=tolerance, x=expected)
    if rules:
        margin = case([(sql("n > 1", n=rules.open_at_once), margin)])
    chosen = Chosen(Choice(action, expected, margin), is_valid, free, priced, charges, applies, paid)
    if not policy.review:
        return chosen
    terms = ReviewTerms(least, paid.mean(charges["review"]) if charges else 0.0)
    if rules:
        is_open, is_forced = (sql(f"a AND n {test} 0", a=rules.allows_review, n=rules.open_at_once) for test in ">=")
        terms = terms._replace(is_open=is_open, is_forced=is_forced)
    order = query.cell(policy.problem.id) if policy.problem.id else None
    return chosen._replace(choice=paid.with_review(chosen.choice, policy.review, terms, order))


def _applies(policy: PolicyCore, query: Query, reader: CellReader, name: str) -> Value:
    """Return 1 if the row falls under a requirement, and else 0."""
    if (where := policy.problem.requirements[name].where) is None:
        return 1.0
    value = SqlTranslator(where, policy.formula_kinds, query, reader).number()
    applies = query.let(
        "conditions", f"under {name}", sql("CASE WHEN x <> 0 THEN 1.0 WHEN x = 0 THEN 0.0 END", x=value)
    )
    reader.require(sql("NOT x IS NULL", x=applies))
    return applies


def _charges(policy: PolicyCore, applies: Mapping[str, Value]) -> Lines:
    """Return what the required shares' prices add to each loss, review's too; or nothing if they add nothing."""
    terms: dict[str, dict[str, list[Value]]] = {a: {s: [] for s in policy.states} for a in policy.actions}
    is_priced = False
    for name, counts in applies.items():
        general = constraint(policy, name)
        for action, state in zip(*general.charges()[:, :, 0].nonzero(), strict=True):
            terms[policy.actions[action]][policy.states[state]].append(times(general.price, counts))
            is_priced = True
    return {action: {state: total(each) for state, each in line.items()} for action, line in terms.items() if is_priced}


def _origin(query: Query, reader: CellReader, losses: Lines, tolerance: float) -> Sql:
    """Return the row's least amount, and require that no other is so far above it that its disutility overflows."""
    amounts = [amount for line in losses.values() for amount in line.values()]
    origin = query.let("origin", "least amount", variadic(exp.Least, amounts))
    span = minus(variadic(exp.Greatest, amounts), origin)
    reader.require(sql("span <= most", span=span, most=WIDEST_SPAN * tolerance))
    return origin
