"""The SQL for each row's runner-up, and for what decided where the evidence did not. It mirrors `explain/causes.py`."""

from collections.abc import Iterable, Mapping

from sqlglot import exp

from leastloss.explain import causes
from leastloss.explain.causes import CLOSE, ROUNDING, Cause
from leastloss.export.sql.bayes_rule import SqlBayesRule, size_of, value_of
from leastloss.export.sql.choice import Chosen, Lines
from leastloss.export.sql.expressions import Sql, Value, case, chain, sql, times, total, variadic
from leastloss.export.sql.posterior import ByState
from leastloss.export.sql.query import Query
from leastloss.export.sql.rules import SqlRules, any_of
from leastloss.policy.core import PolicyCore
from leastloss.policy.losses import constraint

_BEYOND = 1e308
_SHARE_OF = "share * GREATEST(ABS(size), 1.0e-280)"  # PostgreSQL raises if a product underflows


class SqlContest:
    """A row's action, set against its runner-up."""

    def __init__(
        self, policy: PolicyCore, query: Query, belief: ByState, chosen: Chosen, rules: SqlRules | None
    ) -> None:
        self._policy, self._query, self._belief, self._chosen, self._rules = policy, query, belief, chosen, rules
        self._action, free, priced = chosen.choice.action, dict(chosen.free), dict(chosen.priced)
        if policy.review:
            free["review"] = line = chosen.paid.review_line(policy.review)
            charges = chosen.charges.get("review", dict.fromkeys(line, 0.0))
            priced["review"] = {state: total([x, charges[state]]) for state, x in line.items()}
        gaps = self._advantages("advantage", free)
        self._excess = self._means("advantage", gaps, belief)
        self._priced = self._means("priced advantage", self._advantages("priced advantage", priced), belief)
        self._priced = self._priced if chosen.charges else self._excess
        rivals = {a: _all_of(self._is_open(a), _has(gaps[a], ">"), _has(gaps[a], "<")) for a in policy.losses.actions}
        runner_up = self._first_least("runner up", self._excess, rivals)
        self.is_contested = sql("x > 0", x=runner_up)
        against = {s: case(enumerate((gaps[a][s] for a in rivals), 1), 0.0, of=runner_up) for s in policy.states}
        self.gaps = query.let_each("contest", "saving in", against)
        """How much less the action loses than its runner-up in each state; 0 if it has none."""

    def causes(self) -> list[tuple[Cause, Sql]]:
        """Return each cause that the policy may have, in order, with whether it decided the row."""
        policy, last = self._policy, self._policy.actions[-1]
        better = {a: _all_of(self._is_open(a), sql("x < 0", x=x)) for a, x in self._excess.items()}
        no_room = []
        if policy.problem.capacity is not None:
            no_room = [(causes.NO_ROOM, _all_of(self._is_open(last), sql("x < 0", x=self._priced[last])))]
            better[last] = sql("a AND NOT b", a=better[last], b=no_room[0][1])
        found = [*self._of_rules(), *self._of_requirements(better), *no_room]
        found = [(cause, self._query.let("causes", "is cause", holds)) for cause, holds in found]
        settled = sql("NOT x", x=any_of([self.is_contested, *(holds for _, holds in found)]))
        indices: dict[str, tuple[Cause, list[Sql]]] = {}
        for index, action in enumerate(policy.actions, 1):
            cause = causes.of_loss(policy, action)
            indices.setdefault(str(cause.message), (cause, []))[1].append(sql("x = i", x=self._action, i=index))
        return found + [(cause, _all_of(settled, any_of(tests))) for cause, tests in indices.values()]

    def is_usual(self) -> Sql:
        """Return whether the action would beat its runner-up under the prior."""
        prior: ByState = dict(zip(self._policy.states, self._policy.prior.probabilities.tolist(), strict=True))
        return sql("x >= 0", x=self._means("usual", {"saving": self.gaps}, prior)["saving"])

    def _of_rules(self) -> Iterable[tuple[Cause, Sql]]:
        if self._rules is None:
            return
        acting, earlier = self._policy.losses.actions, list[Sql]()
        kept_from = {
            a: sql("NOT allowed AND (x < 0 OR NOT contested)" if a in acting else "NOT allowed AND x < 0", **values)
            for a, x in self._priced.items()
            for values in [{"allowed": self._is_open(a), "x": x, "contested": self.is_contested}]
        }
        barred, turns = self._first_least("barred action", self._priced, kept_from), []
        for index, name, bars in causes.rules_in_turn(self._policy):
            is_barred = any_of(sql("x = i", x=barred, i=i) for i, each in enumerate(bars, 1) if each)
            earlier.append(_all_of(self._rules.applied[index], is_barred))
            turns.append(name)
        first = self._query.let("deciding", "deciding rule", case(((x, k) for k, x in enumerate(earlier, 1)), 0))
        yield from ((causes.of_rule(self._policy, n), sql("x = k", x=first, k=k)) for k, n in enumerate(turns, 1))

    def _of_requirements(self, is_better: Mapping[str, Sql]) -> Iterable[tuple[Cause, Sql]]:
        policy, query = self._policy, self._query
        if not self._chosen.charges:
            return
        better, charges = self._first_least("better action", self._excess, is_better), dict[str, Value]()
        for name, applies in self._chosen.applies.items():
            each = constraint(policy, name)
            at_stake = total(p for p, counts in zip(self._belief.values(), each.states, strict=True) if counts)
            uses = [case(enumerate((1.0 * each.penalised).tolist(), 1), 0.0, of=x) for x in (better, self._action)]
            charges[name] = times(times(each.price, times(at_stake, applies)), sql("b - a", b=uses[0], a=uses[1]))
        charges = query.let_each("charged", "charge of", charges)
        most = variadic(exp.Greatest, charges.values())
        first = case([(sql("x = 0", x=better), 0)], case(((x, k) for k, x in enumerate(charges.values(), 1)), of=most))
        first = query.let("deciding", "deciding requirement", first)
        yield from ((causes.of_requirement(policy, n), sql("x = k", x=first, k=k)) for k, n in enumerate(charges, 1))

    def _is_open(self, action: str) -> Sql:
        return self._rules.allows(action) if self._rules else exp.true()

    def _advantages(self, name: str, lines: Lines) -> Lines:
        """Return how much more each action loses than the row's own, in each state."""
        own = {s: value_of(self._action, (line[s] for line in lines.values())) for s in self._policy.states}
        named = self._query.let_each(f"{name} base", f"{name} base", own)
        pattern = f"CASE WHEN ABS(x - size) > {_SHARE_OF} THEN x - size ELSE 0.0 END"
        return {
            action: self._query.let_each(
                name, f"{name} {action}", {s: sql(pattern, x=x, size=named[s], share=ROUNDING) for s, x in line.items()}
            )
            for action, line in lines.items()
        }

    def _means(self, name: str, gaps: Lines, chances: ByState) -> dict[str, Value]:
        """Return the mean of each line, or 0 where that is only rounding."""
        terms = map(SqlBayesRule(self._query, chances, {}).terms, gaps.values())
        pattern = f"CASE WHEN ABS(x) > {_SHARE_OF} THEN x ELSE 0.0 END"
        means = (sql(pattern, x=total(each), size=size_of(each), share=ROUNDING) for each in terms)
        return self._query.let_each(f"mean {name}", f"mean {name}", dict(zip(gaps, means, strict=True)))

    def _first_least(self, name: str, amounts: Mapping[str, Value], among: Mapping[str, Sql]) -> Sql:
        """Return the index, from 1, of the first action `among` those marked that has their least amount; or 0."""
        query = self._query
        marked = query.let_each(
            f"{name} options", name, {a: case([(x, amounts[a])], _BEYOND) for a, x in among.items()}
        )
        least = query.let(f"{name} bound", f"{name} bound", variadic(exp.Least, marked.values()))
        ties = (
            (sql(f"x <= size + {_SHARE_OF}", x=x, size=least, share=CLOSE), i) for i, x in enumerate(marked.values(), 1)
        )
        return query.let(f"{name} found", name, case([(sql("x = none", x=least, none=_BEYOND), 0), *ties], 0))


def _has(line: ByState, test: str) -> Sql:
    return any_of(sql(f"x {test} 0", x=x) for x in line.values())


def _all_of(*conditions: Sql) -> Sql:
    return chain(exp.And, [each for each in conditions if each != exp.true()])
