"""The SQL for a row's reasons, which mirrors `explain/reasons.py`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sqlglot import exp

from leastloss.explain import causes
from leastloss.explain.cell_texts import Heading, headings
from leastloss.explain.reasons import MOST_HUNDREDTHS, NO_WEIGHT
from leastloss.export.sql import naive
from leastloss.export.sql.causes import SqlContest
from leastloss.export.sql.cell_texts import digits, heading_text, joined
from leastloss.export.sql.cells import CellReader
from leastloss.export.sql.expressions import Sql, Value, case, minus, sql, times, total, variadic
from leastloss.export.sql.posterior import ByState
from leastloss.export.sql.query import Query
from leastloss.export.sql.rules import any_of
from leastloss.export.sql.scorecard import TableReader
from leastloss.export.sql.unknowns import unknown_sets
from leastloss.models.naive.model import NaiveBayes
from leastloss.models.scorecard.model import Scorecard
from leastloss.models.scores import Scores
from leastloss.policy.core import PolicyCore
from leastloss.utils import Floats

ColumnTerms = dict[int, list[list[Value]]]
"""The terms that add up to each column's evidence in each state, by the column's index."""

_DECIMALS = 12
_MOST_NAMED_SLOPES = 600


class SqlReasons:
    """A row's reasons, written into a query. `evidence` is the calibrated whole."""

    def __init__(
        self,
        policy: PolicyCore,
        query: Query,
        reader: CellReader,
        evidence: ByState,
        belief: ByState,
        contest: SqlContest,
    ) -> None:
        self._policy, self._query, self._reader, self._belief, self._contest = policy, query, reader, belief, contest
        self._evidence = list(query.let_each("whole", "whole evidence", evidence).values())

    def columns(self, count: int) -> dict[str, Value]:
        """Return so many columns of reasons, by name.

        Each possible reason has a key: its hundredths times their number, plus a place that breaks ties. The key of a
        cause is above those of all columns, and that of a reason which is not to be given is 0.
        """
        query, found, pushes = self._query, self._contest.causes(), self._pushes()
        size = float(len(found) + len(pushes))
        keys = [case([(holds, (MOST_HUNDREDTHS + 2) * size - k - 1)], 0.0) for k, (_, holds) in enumerate(found)]
        for k, (heading, push) in enumerate(pushes.items(), 1):
            is_named = any_of(holds for cause, holds in found if heading.key in {each.key for each in cause.headings})
            pattern = "CASE WHEN contested AND NOT named AND x >= 1 THEN x * size + place ELSE 0.0 END"
            terms = {"contested": self._contest.is_contested, "named": is_named}
            keys.append(sql(pattern, x=push, size=size, place=size - k, **terms))
        keys, tops = [query.let("keys", "reason key", each) for each in keys], list[Sql]()
        for rank in range(1, min(count, len(keys)) + 1):
            left = [sql("CASE WHEN x < top THEN x ELSE 0.0 END", x=x, top=tops[-1]) for x in keys] if tops else keys
            tops.append(query.let(f"rank {rank}", f"key {rank}", variadic(exp.Greatest, left)))
        texts = [*(self._cause_text(cause) for cause, _ in found), *map(self._heading_text, pushes)]
        texts = [query.let("reason texts", "reason text", each) for each in texts]
        reasons = [
            case([(sql("top > 0", top=top), joined(case(zip(keys, texts, strict=True), of=top), _figure(top, size)))])
            for top in tops
        ]
        usual, together = (self._cause_text(each) for each in (causes.of_prior(self._policy), causes.TOGETHER))
        reasons[0] = variadic(exp.Coalesce, [reasons[0], case([(self._contest.is_usual(), usual)], together)])
        reasons += [sql("CAST(NULL AS TEXT)")] * (count - len(reasons))
        return {f"reason_{rank}": each for rank, each in enumerate(reasons, 1)}

    def _heading_text(self, heading: Heading) -> Sql:
        return heading_text(self._policy, self._query, self._reader, heading)

    def _cause_text(self, cause: causes.Cause) -> Sql:
        text = self._query.dialect.text
        parts = ([text(", " if k else ": "), self._heading_text(each)] for k, each in enumerate(cause.headings))
        return joined(text(str(cause.message)), *(each for part in parts for each in part))

    def _pushes(self) -> dict[Heading, Sql]:
        """Return the push of each heading, in hundredths."""
        query, states = self._query, self._policy.states
        terms = {self._policy.columns[j].name: each for j, each in sorted(self._terms().items())}
        sides = [self._log_weights(test) for test in "><"] if len(states) > 2 else []
        pushes = {}
        for heading in headings(self._policy, terms):
            name = heading.columns[0]
            sums = {s: total(x for each in heading.columns for x in terms[each][k]) for k, s in enumerate(states)}
            logs = list(query.let_each("shares", f"{name} share for", sums).values())
            if sides:
                push = minus(*(self._fall(name, side, logs) for side in sides))
            else:
                push = times(minus(*logs), sql("SIGN(x)", x=self._contest.gaps[states[0]]))
            pattern = "FLOOR(LEAST(GREATEST(100 * x, 0.0), most) + 0.5)"
            pushes[heading] = query.let("pushes", f"{name} push", sql(pattern, x=push, most=float(MOST_HUNDREDTHS)))
        return pushes

    def _log_weights(self, test: str) -> list[Value]:
        """Return the log of each state's weight on one side of the contest."""
        pattern = f"CASE WHEN x {test} 0 THEN LN(ABS(x)) + LN(GREATEST(p, 1.0e-200)) ELSE none END"
        logs = {s: sql(pattern, x=x, p=self._belief[s], none=NO_WEIGHT) for s, x in self._contest.gaps.items()}
        return list(self._query.let_each("weights", "log weight", logs).values())

    def _fall(self, name: str, weights: Sequence[Value], evidence: Sequence[Value]) -> Value:
        """Return how far the log of the sum of some weights would fall without a column's evidence."""

        def log_sum(label: str, logs: Sequence[Value]) -> Sql:
            top = self._query.let("peaks", f"{label} peak", variadic(exp.Greatest, logs))
            odds = total(sql("EXP(GREATEST(x - top, -700.0))", x=x, top=top) for x in logs)
            return sql("top + LN(odds)", top=top, odds=odds)

        whole = self._query.let("sides of contest", "log side", log_sum("side", weights))
        return minus(whole, log_sum(name, list(map(minus, weights, evidence))))

    def _terms(self) -> ColumnTerms:
        part, columns, evidence = self._policy.model.main_part, self._policy.columns, self._evidence
        if isinstance(part, Scorecard):
            by_column = self._of_scorecard(part)
            for j in (part.columns[axis] for axis in part.stand_ins if part.blank_is_unknown[axis]):
                is_blank = self._reader.read(columns[j]).is_(exp.Null())  # a stand-in is nothing that the row says
                by_column[j] = [[case([(is_blank, 0.0)], total(each))] for each in by_column[j]]
            return by_column
        if isinstance(part, Scores):
            if len(part.states) == 1:
                return {0: [[x] for x in evidence]}
            mean = times(1 / len(evidence), total(evidence))
            return {
                j: [[minus(x, mean)] * (s == own) for s, x in enumerate(evidence)] for j, own in enumerate(part.states)
            }
        terms: ColumnTerms = {j: [[] for _ in evidence] for j in range(len(columns))}
        if isinstance(part, NaiveBayes):
            numbered = [replace(column, name=f"{j} {column.name}") for j, column in enumerate(columns)]
            for name, values in naive.terms(self._query, part, numbered, [*map(self._reader.read, columns)]):
                for own, value in zip(terms[int(name.partition(" ")[0])], values, strict=True):
                    own.append(value)
        return terms

    def _of_scorecard(self, card: Scorecard) -> ColumnTerms:
        """Return what `ColumnEvidence` gives."""
        query, split, states = self._query, card.by_column, len(self._evidence)
        columns = [self._policy.columns[j] for j in card.columns]
        cells = [*map(self._reader.read, columns)]
        tables = TableReader(query, card, columns, cells)
        complete: ColumnTerms = {j: [[] for _ in range(states)] for j in range(len(columns))}
        for j, table, values, source in split.complete.pieces:
            complete[j][1 + source % (states - 1)].append(tables.read(table, np.round(values, _DECIMALS)))
        regressions, at, is_complete, _ = unknown_sets(query, card, columns, cells)
        if not regressions:
            return dict(zip(card.columns, complete.values(), strict=True))

        def entry(by_set: Floats) -> Value:
            return query.dialect.entry(np.round(by_set, _DECIMALS).tolist(), at)

        slopes = np.array([each.slopes - each.slopes[:, :1] for each in regressions])
        offsets = np.array([split.offsets(each.slopes) for each in regressions])
        factors = [{str(s): entry(slopes[:, r, s]) for s in range(1, states)} for r in range(slopes.shape[1])]
        if len(factors) * (states - 1) <= _MOST_NAMED_SLOPES:
            guarded = ({s: case([(is_complete, 0.0)], x) for s, x in each.items()} for each in factors)
            factors = [query.let_each("slopes", f"slope {r}", each) for r, each in enumerate(guarded)]
        regressed: ColumnTerms = {j: [[entry(offsets[:, j, s])] for s in range(states)] for j in complete}
        for j, table, values, source in split.regressors.pieces:
            value = tables.read(table, np.round(values, _DECIMALS))
            for own, factor in zip(regressed[j][1:], factors[source].values(), strict=True):
                own.append(times(factor, value))
        is_any_known = any_of(sql("x <> 0", x=x) for x in self._evidence)
        return {
            column: [[]] + [[case([(is_complete, total(a)), (is_any_known, total(b))], 0.0)] for a, b in by_state]
            for j, column in enumerate(card.columns)
            for by_state in [zip(complete[j][1:], regressed[j][1:], strict=True)]
        }


def _figure(key: Sql, size: float) -> Sql:
    """Return the log odds that follow the reason with this key, in brackets. A cause has none."""
    hundredths = sql("FLOOR(key / size)", key=key, size=size)
    whole = sql("FLOOR(key / size)", key=key, size=100 * size)
    return sql(
        "CASE WHEN n > most THEN '' ELSE ' (+' || whole || '.' || SUBSTRING(part, 2) || ')' END",
        n=hundredths,
        most=MOST_HUNDREDTHS,
        whole=digits(whole),
        part=digits(sql("n - whole * 100 + 100", n=hundredths, whole=whole)),
    )
