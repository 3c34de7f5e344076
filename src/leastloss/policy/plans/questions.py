"""The questions that a pathway may ask of one column, with cut-offs that are round in the column's own units."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from leastloss.tables import Column
from leastloss.utils import Flags, Floats, Message, either, joined

_LEVELS = np.concatenate([[0.005, 0.02], np.linspace(0.04, 0.96, 24), [0.98, 0.995]])
_MOST_NAMED, _MOST_ALONE = 4, 12
_MOST_COLUMNS = 20  # of the free ones, and again of those that tests reveal


class Question(NamedTuple):
    """A question on one column. The answer is yes for a number up to the `cut`, or a category among the `codes`."""

    column: int
    cut: float = -math.inf
    codes: tuple[int, ...] = ()
    blank_is_yes: bool = False

    def holds(self, cells: Floats) -> Flags:
        """Return the rows in which the answer is yes, (n_rows,), from their cells: (n_columns, n_rows)."""
        values = cells[self.column]
        is_yes = np.isin(values, self.codes) if self.codes else values <= self.cut
        return np.asarray(is_yes | (np.isnan(values) & self.blank_is_yes))

    def in_words(self, column: Column, possible: Collection[int], names_blank: bool) -> tuple[str, str]:
        """Return the conditions for yes and for no, which list only the categories that are still `possible`.

        If it `names_blank`, the one that takes a blank says so.
        """
        name, others = column.name, [column.categories[code] for code in sorted({*possible} - {*self.codes})]
        if self.codes:
            named = [code for code in self.codes if code in possible] or self.codes
            yes: str = joined([f"{name} =", either(column.categories[code] for code in named)])
            is_short = 0 < len(others) <= _MOST_NAMED
            no: str = joined([f"{name} =", either(others)]) if is_short else Message("any other {name}", name=name)
        elif math.isfinite(self.cut):
            yes, no = (f"{name} {sign} {column.format_value(self.cut)}" for sign in "≤>")
        else:
            return Message("{name} is blank", name=name), Message("any {name}", name=name)
        if not names_blank:
            return yes, no
        or_blank = Message("{condition}, or blank", condition=yes if self.blank_is_yes else no)
        return (or_blank, no) if self.blank_is_yes else (yes, or_blank)


def candidate_questions(columns: Sequence[Column], cells: Floats, posterior: Floats, weights: Floats) -> list[Question]:
    """Return the questions to choose from, on the columns that say most of the rows' posteriors.

    `cells` is (n_columns, n_rows), `posterior` is (n_states, n_rows), and `weights` is (n_rows,), summing to 1.
    """
    centred = (posterior - (posterior @ weights)[:, None]) * weights
    score = np.linalg.eigh(centred @ centred.T)[1][:, -1] @ posterior  # the way in which they differ most
    by_column = [list(_of_column(j, columns[j], values, score, weights)) for j, values in enumerate(cells)]

    def explained(question: Question) -> float:
        share = (is_yes := question.holds(cells)) @ weights
        return float(((centred @ is_yes) ** 2).sum() / (share * (1 - share) + 1e-9))

    kept = []
    for is_tested in (False, True):
        some = [each for each, column in zip(by_column, columns, strict=False) if column.is_tested == is_tested]
        if len(some) > _MOST_COLUMNS:
            some.sort(key=lambda questions: -max(map(explained, questions), default=0))
        kept += [question for questions in some[:_MOST_COLUMNS] for question in questions]
    return kept


def _of_column(index: int, column: Column, values: Floats, score: Floats, weights: Floats) -> Iterator[Question]:
    """Yield the questions on one column. Categories are grouped in the order of their mean `score`."""
    if not (is_filled := ~np.isnan(values)).any():
        return
    values, score, weights = values[is_filled], score[is_filled], weights[is_filled]
    if column.categories:
        codes, inverse = np.unique(values.astype(int), return_inverse=True)
        totals, is_seen = np.bincount(inverse, weights), codes >= 0
        order = codes[is_seen][np.argsort((np.bincount(inverse, weights * score) / totals)[is_seen])].tolist()
        groups = [ends[:size] for ends in (order, order[::-1]) for size in range(1, min(_MOST_NAMED + 1, len(order)))]
        groups += [[code] for code in codes[is_seen][np.argsort(-totals[is_seen])][:_MOST_ALONE].tolist()]
        questions = [Question(index, codes=each) for each in sorted({tuple(sorted(group)) for group in groups})]
    else:
        questions = [Question(index, cut) for cut in _round_cuts(column, values, weights)]
    yield from questions
    if not is_filled.all():
        yield from (question._replace(blank_is_yes=True) for question in [*questions, Question(index)])


def _round_cuts(column: Column, values: Floats, weights: Floats) -> list[float]:
    """Return some quantiles of the values, rounded to a tenth of their spread or finer, and just as they print."""
    order = np.argsort(values)
    quantiles = values[order][np.searchsorted(np.cumsum(weights[order]), _LEVELS * weights.sum())]
    gaps = np.diff(distinct := np.unique(quantiles))
    digits = -np.floor(np.log10(np.append(gaps, gaps[-1]))) if len(gaps) else np.full(1, 15)
    cuts = {round(cut, int(each)) for cut, each in zip(distinct.tolist(), digits, strict=True)}
    is_date = column.kind == "date"
    return sorted({float(round(cut) if is_date else column.format_value(cut).replace(",", "")) + 0.0 for cut in cuts})
