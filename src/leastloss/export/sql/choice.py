"""The SQL from the losses to an action under the rules, the requirements' prices and a risk tolerance.

It mirrors `LossTable.choose`, and leaves the Bayes rule itself to `bayes_rule.py`.
"""

from collections.abc import Mapping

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


def choice(
    policy: PolicyCore, query: Query, reader: CellReader, belief: ByState, losses: Lines, rules: SqlRules | None
) -> tuple[Choice, Sql]:
    """Return each row's choice, and whether the row has one. `losses` has no review."""
    charges, tolerance = _charges(policy, query, reader), policy.problem.risk_tolerance
    origin = _origin(query, reader, losses, tolerance) if tolerance else 0.0

    def lines(name: str, added: Lines) -> Lines:
        amounts = {
            a: {s: total([x, added[a][s]]) if added else x for s, x in line.items()} for a, line in losses.items()
        }
        if tolerance:
            pattern = "EXP(LEAST((x - origin) / r, most))"
            terms = {"origin": origin, "r": tolerance, "most": LARGEST_EXPONENT}
            amounts = {a: {s: sql(pattern, x=x, **terms) for s, x in line.items()} for a, line in amounts.items()}
        named = {action: query.let_each(name, f"{name} {action}", line) for action, line in amounts.items()}
        return rules.barred(name, named) if rules else named

    paid_lines = lines("paid", {})
    priced_lines = lines("priced", charges) if charges else paid_lines
    is_valid = reader.is_valid("expected")
    paid = SqlBayesRule(query, belief, paid_lines)
    action, least, margin = (SqlBayesRule(query, belief, priced_lines) if charges else paid).choose()
    expected = paid.expected_loss_of(action) if charges else least
    if tolerance:
        margin = sql("r * LN(1.0 + margin / x)", r=tolerance, margin=margin, x=least)
        expected = sql("origin + r * LN(x)", origin=origin, r=tolerance, x=expected)
    if rules:
        margin = case([(sql("n > 1", n=rules.open_at_once), margin)])
    if not policy.review:
        return Choice(action, expected, margin), is_valid
    terms = ReviewTerms(least, paid.mean(charges["review"]) if charges else 0.0)
    if rules:
        is_open, is_forced = (sql(f"a AND n {test} 0", a=rules.allows_review, n=rules.open_at_once) for test in ">=")
        terms = terms._replace(is_open=is_open, is_forced=is_forced)
    order = query.cell(policy.problem.id) if policy.problem.id else None
    return paid.with_review(Choice(action, expected, margin), policy.review, terms, order), is_valid


def _charges(policy: PolicyCore, query: Query, reader: CellReader) -> Lines:
    """Return what the required shares' prices add to each loss, review's too; or nothing if they add nothing."""
    terms: dict[str, dict[str, list[Value]]] = {a: {s: [] for s in policy.states} for a in policy.actions}
    is_priced = False
    for name, requirement in policy.problem.requirements.items():
        general, applies = constraint(policy, name), None
        if requirement.where is not None:
            value = SqlTranslator(requirement.where, policy.formula_kinds, query, reader).number()
            applies = query.let(
                "conditions", f"under {name}", sql("CASE WHEN x <> 0 THEN 1.0 WHEN x = 0 THEN 0.0 END", x=value)
            )
            reader.require(sql("NOT x IS NULL", x=applies))
        for action, state in zip(*general.charges()[:, :, 0].nonzero(), strict=True):
            charge = general.price if applies is None else times(general.price, applies)
            terms[policy.actions[action]][policy.states[state]].append(charge)
            is_priced = True
    return {action: {state: total(each) for state, each in line.items()} for action, line in terms.items() if is_priced}


def _origin(query: Query, reader: CellReader, losses: Lines, tolerance: float) -> Sql:
    """Return the row's least amount, and require that no other is so far above it that its disutility overflows."""
    amounts = [amount for line in losses.values() for amount in line.values()]
    origin = query.let("origin", "least amount", variadic(exp.Least, amounts))
    span = minus(variadic(exp.Greatest, amounts), origin)
    reader.require(sql("span <= most", span=span, most=WIDEST_SPAN * tolerance))
    return origin
