"""The SQL from the posterior and the losses to an action, which mirrors `LossTable.choose`."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqlglot import exp

from leastloss.export.sql.expressions import Sql, Value, case, is_zero, minus, parameter, sql, times, total, variadic
from leastloss.export.sql.posterior import ByState
from leastloss.export.sql.query import Query
from leastloss.theory.bayes_rule import TIE
from leastloss.theory.review import Review

LARGEST_LOSS = 2e307
"""The largest loss that is exported. Beyond it, a sum of differences of losses could overflow."""
_SLIGHT = 1e-270  # a posterior times a reviewer's chance times anything larger cannot underflow


class Choice(NamedTuple):
    """A row's action, with its expected loss and its margin over the next best."""

    action: Sql
    """The index of the action, from 1."""
    expected_loss: Value
    margin: Value


class ReviewTerms(NamedTuple):
    """What bears on one row's review, besides the losses that follow it."""

    rival: Value
    """The least expected loss of acting at once, with the requirements' prices."""
    charge: Value
    """What those prices add to the expected loss of review."""
    is_open: Sql | None = None
    """Whether the rules leave a choice between review and another action. None if there are no rules."""
    is_forced: Sql | None = None


class SqlBayesRule:
    """The choice of the action of least expected loss, written into a query."""

    def __init__(self, query: Query, posterior: ByState, losses: Mapping[str, ByState]) -> None:
        """Add each action's expected loss to the query. `losses` is by action and state, and has no review."""
        self._query, self._posterior, self._losses = query, posterior, losses
        expected = {action: self.mean(line) for action, line in losses.items()}
        self._expected = query.let_each("expected", "expected loss", expected)

    def choose(self) -> Choice:
        """Return the choice of the first action whose excess loss is the least, but for rounding.

        Losses are subtracted before they are summed, so a large one that two actions share hides nothing.
        """
        query, leader = self._query, self._leader()
        terms = {a: self.terms({s: minus(x, leader[s]) for s, x in line.items()}) for a, line in self._losses.items()}
        excess = query.let_each("excesses", "excess", {action: total(each) for action, each in terms.items()})
        sizes = query.let_each("excesses", "size", {action: size_of(each) for action, each in terms.items()})
        slack = {action: self._weighted(TIE, size) for action, size in sizes.items()}
        upper_bounds = (total([excess[action], slack[action]]) for action in excess)
        least = query.let("smallest", "least excess", variadic(exp.Least, upper_bounds))
        ties = (sql("x <= least", x=minus(excess[action], slack[action]), least=least) for action in excess)
        best = query.let("best", "best action", case((tie, index) for index, tie in enumerate(ties, 1)))
        others = (case([(index, 4 * LARGEST_LOSS)], x, of=best) for index, x in enumerate(excess.values(), 1))
        margin = sql("GREATEST(a - b, 0.0)", a=variadic(exp.Least, others), b=value_of(best, excess.values()))
        expected = query.let("choice", "least loss", self.expected_loss_of(best))
        return Choice(best, expected, query.let("choice", "own margin", margin))

    def expected_loss_of(self, action: Sql) -> Sql:
        """Return the expected loss of an action, which is given by its index from 1."""
        return value_of(action, self._expected.values())

    def mean(self, amounts: ByState) -> Value:
        """Return the mean of some amounts over the posterior."""
        return total(self.terms(amounts))

    def with_review(self, at_once: Choice, review: Review, terms: ReviewTerms, order: Sql | None) -> Choice:
        """Return the choice with review as the last action, which is chosen where it gains more than its price.

        Rows that tie for the last places get their share in turn, by `order` if there is one.
        """
        query, cost = self._query, float(review.cost)
        after: ByState = {v: variadic(exp.Least, self._options(v, review.accuracy).values()) for v in self._posterior}
        after = query.let_each("verdicts", "loss after", after)
        reviewing = total([cost, *after.values()])
        gain = query.let("review", "raw gain", minus(terms.rival, total([reviewing, terms.charge])))
        loss_size = value_of(at_once.action, (size_of(self.terms(line)) for line in self._losses.values()))
        size = query.let("review", "gain size", total([loss_size, size_of([cost, *after.values()])]))
        gain = sql("CASE WHEN ABS(gain) > tie THEN gain ELSE 0.0 END", gain=gain, tie=self._weighted(TIE, size))
        gain = query.let("gains", "review gain", gain)
        reviewed = sql("gain > price", gain=gain, price=float(review.price))
        if terms.is_open is not None:
            reviewed = sql("is_open AND pays", is_open=terms.is_open, pays=reviewed)
        if review.tie_share < 1:
            is_tied = sql("reviewed AND gain <= most", reviewed=reviewed, gain=gain, most=float(review.tie_limit))
            turn = sql(
                "ROW_NUMBER() OVER (PARTITION BY tied ORDER BY x)", tied=is_tied, x=gain if order is None else order
            )
            turn, share = query.let("queue", "tie turn", turn), float(review.tie_share)
            has_place = sql("CEIL(k * share) > CEIL((k - 1) * share)", k=turn, share=share)
            reviewed = sql("reviewed AND (NOT tied OR place)", reviewed=reviewed, tied=is_tied, place=has_place)
        narrowed = sql("CASE WHEN gain > 0 THEN x ELSE LEAST(x, ABS(gain)) END", gain=gain, x=at_once.margin)
        margin = case([(reviewed, gain)], narrowed)
        if terms.is_open is not None and terms.is_forced is not None:
            alone = sql("CASE WHEN reviewed OR gain <= 0 THEN ABS(gain) END", reviewed=reviewed, gain=gain)
            has_no_rival = sql("x IS NULL", x=at_once.margin)
            margin = case([(sql("NOT x", x=terms.is_open), at_once.margin), (has_no_rival, alone)], margin)
            reviewed = sql("forced OR pays", forced=terms.is_forced, pays=reviewed)
        return Choice(
            query.let("decision", "final action", case([(reviewed, len(self._losses) + 1)], at_once.action)),
            case([(reviewed, reviewing)], at_once.expected_loss),
            margin,
        )

    def review_line(self, review: Review) -> ByState:
        """Return review's cost with the loss that follows it in each state, as `LossTable.review_line` does."""
        query, states, following = self._query, list(self._posterior), []
        for verdict in states:
            options = query.let_each("options", f"after {verdict}", self._options(verdict, review.accuracy))
            best = case(((x, i) for i, x in enumerate(options.values(), 1)), of=variadic(exp.Least, options.values()))
            following.append(query.let("following", f"action after {verdict}", best))
        line = {
            state: total(
                self._weighted(parameter(chance), value_of(action, (each[state] for each in self._losses.values())))
                for chance, action in zip(chances, following, strict=True)
            )
            for state, chances in zip(states, review.verdicts(len(states)), strict=True)
        }
        return query.let_each("reviewed", "review in", {s: total([x, float(review.cost)]) for s, x in line.items()})

    def _options(self, verdict: str, accuracy: float) -> dict[str, Value]:
        """Return a verdict's chance times the loss of each action after it.

        With e the chance of each wrong verdict, that is e × E loss + (accuracy - e) p(v) loss(v).
        """
        error = (1 - accuracy) / (len(self._posterior) - 1)
        extra = times(parameter(accuracy - error), self._posterior[verdict])
        return {
            a: total([self._weighted(parameter(error), self._expected[a]), self._weighted(extra, line[verdict])])
            for a, line in self._losses.items()
        }

    def _leader(self) -> ByState:
        """Return the losses to subtract: those of an action that is best or nearly so. Of two, either will do."""
        if len(self._losses) == 2:
            return next(iter(self._losses.values()))
        query, expected = self._query, self._expected.values()
        lowest = query.let("lowest", "lowest loss", variadic(exp.Least, expected))
        leader = query.let("leader", "leading action", case(((x, i) for i, x in enumerate(expected, 1)), of=lowest))
        lines = {state: value_of(leader, (line[state] for line in self._losses.values())) for state in self._posterior}
        return query.let_each("leading losses", "leading loss", lines)

    def terms(self, amounts: ByState) -> list[Value]:
        """Return each state's amount times its posterior probability."""
        return [self._weighted(self._posterior[state], amount) for state, amount in amounts.items()]

    def _weighted(self, share: Value, amount: Value) -> Value:
        """Return an amount times a share, guarded against underflow.

        The share must be at most 1 in size, and be either the constant 0 or never 0.
        """
        product = times(share, amount)
        is_safe = not isinstance(product, exp.Expr) or (not isinstance(amount, exp.Expr) and abs(amount) > _SLIGHT)
        if is_safe or not self._query.dialect.raises_on_underflow:
            return product
        return sql("CASE WHEN ABS(x) < 5.0e-324 / ABS(share) THEN 0.0 ELSE y END", x=amount, share=share, y=product)


def value_of(action: Sql, values: Iterable[Value]) -> Sql:
    """Return the one of these values that belongs to an action, which is given by its index from 1."""
    return case(enumerate(values, 1), of=action)


def size_of(terms: Iterable[Value]) -> Value:
    """Return the sum of the terms' absolute values, which sets the scale of their rounding."""
    return total(sql("ABS(x)", x=term) for term in terms if not is_zero(term))
