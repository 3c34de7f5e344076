"""The whole decision as one SELECT: cells, evidence, posterior, losses and choice, in that order."""

from collections.abc import Sequence

from leastloss.api import Policy
from leastloss.explain.reasons import check_count
from leastloss.export.sql.bayes_rule import LARGEST_LOSS, Choice
from leastloss.export.sql.causes import SqlContest
from leastloss.export.sql.cells import CellReader
from leastloss.export.sql.choice import choice
from leastloss.export.sql.dialects import DIALECTS
from leastloss.export.sql.expressions import Sql, Value, case, minus, sql
from leastloss.export.sql.formulas import SqlTranslator
from leastloss.export.sql.posterior import ByState, evidence, posterior
from leastloss.export.sql.query import Query
from leastloss.export.sql.reasons import SqlReasons
from leastloss.export.sql.rules import SqlRules
from leastloss.formulas.formula import Formula
from leastloss.models.ensemble import CalibratedEnsemble
from leastloss.models.registry import MODELS
from leastloss.policy.losses import check_no_totals
from leastloss.problem import entries
from leastloss.problem.losses import Amount
from leastloss.utils import InputError, Message, find, key

MOST_LOSSES = 2500
"""The most entries in a loss table that is exported: actions times states."""


def to_sql(policy: Policy, dialect: str, table: str, keep: Sequence[str] | str = (), reasons: int = 0) -> str:
    """Return a SELECT that gives the policy's decision for each row of a table, as `decide` would.

    Review is chosen by its price, as for single cases, and is not trimmed to a share of the rows.

    Parameters
    ----------
    policy : Policy
        Its model must be "scorecard", "naive" or "scores", with no text columns, no tests and no required total.
    dialect : str
        "duckdb", "postgres", "spark" or "sqlite".
    table : str
        The table or view to decide, as `name` or `schema.name`. It need not exist yet.
    keep : sequence of str
        Columns to copy to the decisions.
    reasons : int
        How many of each row's strongest reasons to add.

    Examples
    --------
    >>> import sqlite3
    >>> database = sqlite3.connect(":memory:")
    >>> _ = pd.read_csv("applicants.csv").to_sql("applicants", database)
    >>> query = ll.to_sql(ll.Policy.load("credit.policy"), "sqlite", "applicants", keep="age")
    >>> list(pd.read_sql(query, database))
    ['age', 'action', 'expected_loss', 'margin', 'p_bad', 'p_good']
    >>> database.close()
    """
    dialect = "postgres" if key(dialect) == "postgresql" else dialect
    name = entries.choice(dialect, DIALECTS, "export", Message("a dialect"))
    check_count(reasons)
    query, ensemble = Query(DIALECTS[name], table), _exportable(policy)
    reader = CellReader(query, policy)
    by_state = evidence(query, ensemble, reader, policy.states)
    belief = posterior(query, by_state, policy.prior.logs.tolist(), ensemble.least_log_odds)
    losses = _losses(policy, query, reader)
    rules = SqlRules(policy, query, reader) if policy.problem.rules else None
    chosen = choice(policy, query, reader, belief, losses, rules)
    decision = _decision(policy, query, chosen.choice, belief) | ({"rule": rules.names} if rules else {})
    if reasons:
        contest = SqlContest(policy, query, belief, chosen, rules)
        decision |= SqlReasons(policy, query, reader, by_state, belief, contest).columns(reasons)
    outputs = {name: case([(chosen.is_valid, value)]) for name, value in decision.items()}
    return query.select(_copied(policy, query, entries.names(keep, "keep"), list(outputs)) | outputs)


def _exportable(policy: Policy) -> CalibratedEnsemble:
    """Return the policy's model, or refuse a policy that cannot be written as SQL."""
    problem, model = policy.problem, policy.model
    problem.check_has_no_numbers("export")
    if problem.is_stated:
        raise _refused(policy, Message("stated likelihoods"), Message("Use decide"))
    check_no_totals(policy, Message("a query decides each row on its own"))
    if problem.risk_tolerance and problem.review:
        raise _refused(policy, Message("both review and a risk tolerance"), Message("Use decide"))
    if problem.tests:
        what = Message("[tests] ({tests:list})", tests=problem.tests)
        raise _refused(policy, what, Message("Fit it without them, or use decide"))
    if not isinstance(model, CalibratedEnsemble) or not problem.model_spec.exports_sql:
        remedy = Message("Fit one of {models:list}, or use decide", models=[n for n in MODELS if MODELS[n].exports_sql])
        raise _refused(policy, Message("the model {model!r}", model=model.name), remedy)
    if texts := [column.name for column in policy.columns if column.kind == "text"]:
        what = Message("text columns ({columns:list})", columns=texts)
        raise _refused(policy, what, Message("Fit it with those under ignore, or use decide"))
    if len(policy.actions) * len(policy.states) > MOST_LOSSES:
        what = Message("more than {limit:,} actions times states", limit=MOST_LOSSES)
        raise _refused(policy, what, Message("Use decide"))
    return model


def _refused(policy: Policy, what: Message, remedy: Message) -> InputError:
    return InputError("unsupported", "{source}: a policy with {what} cannot be exported as SQL. {remedy}.").format(
        source=policy.problem.source, what=what, remedy=remedy
    )


def _losses(policy: Policy, query: Query, reader: CellReader) -> dict[str, ByState]:
    """Return the loss by action and state, without review. A row for which a formula has no value gets no action."""
    losses, translated = policy.losses, dict[Formula, Sql]()

    def loss(amount: Amount, name: str) -> Value:
        if not isinstance(amount, Formula):
            if abs(amount) > LARGEST_LOSS:
                what = Message("an amount beyond {limit}", limit=LARGEST_LOSS)
                raise _refused(policy, what, Message("Give the amounts in larger units"))
            return losses.sign * float(amount)
        if amount not in translated:
            x = SqlTranslator(amount, policy.formula_kinds, query, reader).number()
            pattern = f"CASE WHEN ABS(x) <= most THEN {'-x' if losses.sign < 0 else 'x'} END"
            translated[amount] = query.let("losses", name, sql(pattern, x=x, most=LARGEST_LOSS))
            reader.require(sql("NOT x IS NULL", x=translated[amount]))
        return translated[amount]

    return {
        action: {state: loss(x, f"loss {action} {state}") for state, x in zip(policy.states, amounts, strict=True)}
        for action, amounts in zip(losses.actions, losses.grid(policy.states), strict=True)
    }


def _decision(policy: Policy, query: Query, chosen: Choice, belief: ByState) -> dict[str, Value]:
    """Return the decision's output columns, by name."""
    names = ((index, query.dialect.text(action)) for index, action in enumerate(policy.actions, 1))
    loss = chosen.expected_loss
    return {
        "action": case(names, of=chosen.action),
        **({"expected_loss": loss} if policy.losses.sign > 0 else {"expected_gain": minus(0.0, loss)}),
        "margin": chosen.margin,
        **{f"p_{state}": p for state, p in belief.items()},
    }


def _copied(policy: Policy, query: Query, keep: Sequence[str], outputs: Sequence[str]) -> dict[str, Value]:
    """Return the input columns to copy, by name: the id, if there is one, and then those to keep."""
    names: dict[str, str] = {}
    for name in filter(None, (policy.problem.id, *keep)):
        if find(name, outputs):
            raise InputError("duplicate", "The decisions have a column {name!r} too. Rename yours.").format(name=name)
        names.setdefault(key(name), name)
    return {name: query.cell(name) for name in names.values()}
