"""The SQL for a policy's rules, which mirrors `policy/rules.py`."""

from collections.abc import Iterable, Mapping

from sqlglot import exp

from leastloss.export.sql.cells import CellReader
from leastloss.export.sql.expressions import Sql, Value, case, chain, sql, total, variadic
from leastloss.export.sql.formulas import SqlTranslator
from leastloss.export.sql.posterior import ByState
from leastloss.export.sql.query import Query
from leastloss.policy.core import PolicyCore
from leastloss.utils import find, key


class SqlRules:
    """What the rules leave open to a row, written into a query."""

    def __init__(self, policy: PolicyCore, query: Query, reader: CellReader) -> None:
        rules, self._query = list(policy.problem.rules.items()), query
        values = [
            query.let(
                "conditions", f"rule {name}", SqlTranslator(rule.when, policy.formula_kinds, query, reader).number()
            )
            for name, rule in rules
        ]
        holds = [sql("x <> 0", x=value) for value in values]

        def is_forbidden(action: str, before: int) -> Sql:
            return any_of(
                test for test, (_, rule) in zip(holds[:before], rules, strict=False) if find(action, rule.forbid)
            )

        arms: list[tuple[Value, Value]] = []
        for index, (value, (_, rule)) in enumerate(zip(values, rules, strict=True)):
            arms.append((sql("x IS NULL", x=value), -1))
            if rule.action:
                arms.append((sql("a AND NOT b", a=holds[index], b=is_forbidden(rule.action, index)), index))
        # This is the rule that forces an action; or -1 if a condition has no value, and past the last if none forces.
        last = query.let("rules", "forcing rule", case(arms, len(rules)))

        def allowed(action: str) -> Sql:
            forcing = [i for i, (_, rule) in enumerate(rules) if rule.action and key(rule.action) == key(action)]
            is_free = sql(
                "last = none AND NOT barred", last=last, none=len(rules), barred=is_forbidden(action, len(rules))
            )
            is_allowed = any_of([is_free, *(sql("last = i", last=last, i=index) for index in forcing)])
            return query.let("permissions", f"allows {action}", case([(is_allowed, 1)], 0))

        self._allowed = {action: allowed(action) for action in policy.actions}

        def is_banned(action: str) -> Sql:
            bans = (i for i, (_, rule) in enumerate(rules) if find(action, rule.forbid))
            return any_of(sql("last > i AND holds", last=last, i=i, holds=holds[i]) for i in bans)

        banned = {
            action: query.let("permissions", f"bans {action}", case([(is_banned(action), 1)], 0))
            for action in policy.losses.actions
        }
        self._banned, self._bans = banned, query.let("openings", "banned actions", total(banned.values()))
        self.open_at_once = query.let(
            "openings", "open actions", total(self._allowed[a] for a in policy.losses.actions)
        )
        """The number of actions, other than review, that are allowed."""
        self.allows_review = self.allows("review") if policy.review else exp.false()
        reader.require(
            sql("last >= 0 AND (n > 0 OR review)", last=last, n=self.open_at_once, review=self.allows_review)
        )
        self.applied = applied = [
            sql("last = i", last=last, i=i)
            if rule.action
            else sql("last > i AND holds", last=last, i=i, holds=holds[i])
            for i, (_, rule) in enumerate(rules)
        ]
        """Whether each rule applied."""
        text = query.dialect.text
        parts = [case([(test, text(f", {name}"))], text("")) for test, (name, _) in zip(applied, rules, strict=True)]
        self.names = sql("NULLIF(SUBSTRING(x, 3), '')", x=chain(exp.DPipe, parts))
        """The names of the rules that applied, parted by commas."""

    def allows(self, action: str) -> Sql:
        """Return whether the rules leave an action open."""
        return sql("x = 1", x=self._allowed[action])

    def barred(self, name: str, losses: Mapping[str, ByState]) -> dict[str, ByState]:
        """Return the losses with each action that is not allowed made worse than all, as `LossTable` does."""
        query, states = self._query, list(next(iter(losses.values())))
        worst = {state: variadic(exp.Greatest, (line[state] for line in losses.values())) for state in states}
        worst_of = query.let_each(f"worst {name}", f"worst {name}", worst)
        size = variadic(exp.Greatest, (sql("ABS(x)", x=each) for each in worst_of.values()))
        beyond = query.let(f"beyond {name}", f"beyond {name}", total([size, 1.0]))

        def line_of(action: str) -> ByState:
            is_barred = sql(
                "(x = 0 AND n > 0) OR (banned = 1 AND bans < every)",
                x=self._allowed[action],
                n=self.open_at_once,
                banned=self._banned[action],
                bans=self._bans,
                every=len(losses),
            )
            line = {s: case([(is_barred, total([worst_of[s], beyond]))], x) for s, x in losses[action].items()}
            return query.let_each(f"allowed {name}", f"{name} {action}", line)

        return {action: line_of(action) for action in losses}


def any_of(conditions: Iterable[Sql]) -> Sql:
    """Return whether any of some conditions holds."""
    return chain(exp.Or, listed) if (listed := list(conditions)) else exp.false()
