"""Columns that alone give most of a state away, as one that is filled in after the outcome does.

A leak can only be told from a strong honest test by its strength, so the user has the last word. A point, such as a
blank, a category or a phrase, is suspect sooner than a cut-off in a number, which is what honest tests have.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from leastloss.datasets.value_codes import dense
from leastloss.models.cross_validation import make_folds
from leastloss.models.training_set import TrainingSet
from leastloss.policy.core import PolicyCore
from leastloss.tables import Kind, Table, numeric_values
from leastloss.utils import Flags, Floats, Ints, Message, either, find, key, quoted

# A column that gives every state away leaves at most this share of the errors that naming the commonest state makes.
_ERRORS_LEFT = 0.05
_FEWEST_CASES = 5
_COMMON_VALUE, _MOST_BANDS = 0.25, 100  # as a share of the cases; of a column that is set against a number
_ENOUGH_ROWS, _ENOUGH_OF_EACH_STATE = 20_000, 100
# A sign gives a state away if most of that state has it, and its likelihood ratio is beyond any honest test's. A point
# needs less, if most of the rows that have it are of that state; but more for the commonest, as most rows are anyway.
_ANY_RATIO, _POINT_RATIO, _POINT_RATIO_OF_COMMONEST, _LEAST_PRECISION = 500, 40, 200, 0.75
_MOST_CODES, _MOST_TEXT_CELLS, _MOST_CHARACTERS, _MOST_STATES_FOR_PHRASES = 50, 20_000, 1000, 20
_MOST_PHRASES, _RECALL_OF_PHRASES, _WORDS_OF_A_WHOLE_CASE = 3, 0.8, 20


class Giveaway(NamedTuple):
    """A column that gives most of a state away."""

    name: str
    kind: Kind
    sign: str
    """What it is about the column that does so, such as "its being blank"."""
    is_in_a_loss: bool

    @property
    def advice(self) -> Message:
        """The sentences that name it, and say what to do."""
        if self.is_in_a_loss:
            remedy = Message("move it from the loss to [realised], and fit again")
        elif self.kind == "number":
            remedy = Message("add it to ignore, or read it in [realised] if it is what was lost, and fit again")
        else:
            remedy = Message("add it to ignore, and fit again")
        return Message(
            "Check column {name!r}: {sign} alone gives most of a state away. If it is not known at the time of "
            "deciding, the figures are false: {remedy}. If it is known, confirm that under [columns], with the line "
            '{name!r} = "{kind}".',
            name=self.name,
            sign=self.sign,
            remedy=remedy,
            kind=self.kind,
        )


def giveaways(policy: PolicyCore, table: Table, training: TrainingSet, expansion: Floats) -> list[Giveaway]:
    """Return the leaks among a policy's evidence and the inputs of its formulas, but for those the user vouches for.

    `training` is the table's rows, and `expansion` the dataset's.
    """
    from_gap, problem = {gap.name: gap.start for gap in policy.gaps}, policy.problem
    check, found = _LeakCheck(replace(training, times=None), expansion), dict[str, Giveaway]()
    in_losses = [name for formula in policy.losses.formulas for name in formula.columns]

    def add(name: str, kind: Kind, sign: str | None) -> None:
        if sign and not find(name, (*problem.columns, *problem.tested)):
            found.setdefault(key(name), Giveaway(name, kind, sign, find(name, in_losses) is not None))

    for column, sign in zip(policy.columns, () if problem.is_stated else check.of_evidence(), strict=False):
        add(from_gap.get(column.name, column.name), "date" if column.name in from_gap else column.kind, sign)
    for name in (name for formula in policy.formulas for name in formula.columns):
        kind = policy.formula_kinds[key(name)]
        is_category = kind in ("category", "text")
        codes = table.categories(name).codes if is_category else None
        cells = numeric_values(table, name, kind).values if codes is None else np.where(codes < 0, np.nan, codes)
        add(table.find(name) or name, kind, check.of_cells(cells, is_category))
    for formula in (each for each in policy.losses.formulas if len(each.columns) > 1 and not each.variables):
        from leastloss.formulas.numpy_backend import NumpyEvaluator

        is_named = any(key(name) in found for name in formula.columns)
        if not is_named and check.of_cells(NumpyEvaluator(formula, table, policy.formula_kinds).numbers(), False):
            for name in formula.columns:
                sign = Message("the formula {formula!r}", formula=formula.text)
                add(table.find(name) or name, policy.formula_kinds[key(name)], sign)
    return list(found.values())


@dataclass(frozen=True, eq=False)
class _LeakCheck:
    """The rows' states and folds, against which any column can be checked. A method gives the sign, or None."""

    training: TrainingSet
    expansion: Floats

    @cached_property
    def _cases(self) -> Floats:
        return self.training.cases

    @cached_property
    def _totals(self) -> Floats:
        return self._by_state(np.ones(len(self.training), bool))

    @cached_property
    def _is_commonest(self) -> Flags:
        counts = self.training.counts * self.expansion
        return np.asarray(2 * counts > counts.sum())

    @cached_property
    def _folds(self) -> list[Floats]:
        return make_folds(self.training, _ENOUGH_ROWS, _ENOUGH_OF_EACH_STATE)

    def of_evidence(self) -> Iterator[str | None]:
        """Yield the sign of each of the training set's columns. Texts with no other columns are the case itself."""
        training = self.training
        yield from (self.of_cells(*each) for each in zip(training.cells, map(bool, training.categories), strict=True))
        for texts in training.features.texts if len(training.cells) else ():
            yield self._of_blanks(texts.blank) or self._of_phrases(texts.strings)

    def of_cells(self, cells: Floats, is_category: bool) -> str | None:
        """Check a column of numbers or of categories' codes: (n_rows,)."""
        codes, is_blank, has_two_states = dense(cells), np.isnan(cells), self.training.state_count == 2
        is_mode = codes == np.bincount(codes, self._cases).argmax()
        if sign := self._of_blanks(is_blank):
            return sign
        if self.training.values is not None and self._gives_number(cells, codes, is_category, self.training.values):
            return Message("its value")
        lookups = list(self._lookups(codes, is_category))
        is_leak = self._leaves_few_errors(lookups) or (is_mode.mean() > 0.2 and self._either_tells(is_mode))
        if is_category or (has_two_states and codes.max() < _MOST_CODES):
            is_leak = is_leak or self._tells(self._hits_of_sure_guesses(lookups), is_category).diagonal().any()
        if has_two_states and not is_category:
            by_value = np.bincount(codes * 2 + self.training.states, self._cases * ~is_blank, 2 * codes.max() + 2)
            up_to = by_value.reshape(-1, 2).cumsum(axis=0)
            is_leak = is_leak or self._tells(np.vstack([up_to, up_to[-1] - up_to]), is_point=False).any()
        return Message("its value") if is_leak else None

    def _gives_number(self, cells: Floats, codes: Ints, is_category: bool, values: Floats) -> bool:
        """Return whether a column mostly equals a state that is a number, or nearly fixes its rank. All are (n_rows,).

        Sales equal demand on most days. A value that is common in both, such as 0, shows nothing by being equal.
        """
        cases, levels = self._cases, dense(values)
        is_rare = (np.bincount(levels, cases) < _COMMON_VALUE * cases.sum())[levels]
        if not is_category and cases @ (is_rare & (cells == values)) > max(cases @ is_rare / 2, 2 * _FEWEST_CASES):
            return True
        by_level = np.bincount(levels, cases)
        ranks = (np.cumsum(by_level) - by_level / 2)[levels]
        ranks -= np.average(ranks, weights=cases)
        if not is_category:  # bands of the column, with the blanks in one of their own
            places = np.cumsum(np.bincount(codes, cases))[codes] / cases.sum()
            codes = np.where(np.isnan(cells), 0, 1 + (places * min(cases.sum() ** 0.5 * 2, _MOST_BANDS)).astype(int))
        scores = np.zeros(3)
        for fold in self._folds:
            trained = self.training.weights - fold
            known, sums = np.bincount(codes, trained), np.bincount(codes, trained * ranks)
            means = sums / np.maximum(known, 1e-300)
            if not is_category:
                means = np.interp(np.arange(len(means)), np.flatnonzero(known), means[known > 0])
            scores += [fold @ (ranks - means[codes]) ** 2, fold @ ranks**2, fold.sum()]
        left, total, held = scores
        return bool(held >= 4 * _FEWEST_CASES and left < _ERRORS_LEFT * total)

    def _of_blanks(self, is_blank: Flags) -> str | None:
        return Message("whether it is blank") if is_blank.any() and self._either_tells(is_blank) else None

    def _by_state(self, rows: Flags | Ints) -> Floats:
        """Return the number of cases of each state among some rows: (n_states,)."""
        return np.bincount(self.training.states[rows], self._cases[rows], self.training.state_count).astype(float)

    def _either_tells(self, has_sign: Flags) -> bool:
        return bool(self._tells(np.array([self._by_state(has_sign), self._by_state(~has_sign)]), True).any())

    def _tells(self, hits: Floats, is_point: bool, least_recall: float = 0.5, totals: Floats | None = None) -> Flags:
        """Return which signs give which states away, from the cases that have them. Both are (n_signs, n_states)."""
        totals = self._totals if totals is None else totals
        recall, others = hits / np.maximum(totals, 1e-300), hits.sum(axis=1, keepdims=True) - hits
        ratio = recall * (totals.sum() - totals + 2) / (others + 1)
        is_precise = hits * self.expansion >= _LEAST_PRECISION * (hits @ self.expansion)[:, None]
        least = np.where(self._is_commonest, _POINT_RATIO_OF_COMMONEST, _POINT_RATIO)
        is_strong = (ratio >= _ANY_RATIO) | (is_point & is_precise & (ratio >= least))
        return np.asarray((recall > least_recall) & (hits >= _FEWEST_CASES) & is_strong)

    def _lookups(self, codes: Ints, is_category: bool) -> Iterator[tuple[Floats, Ints, Flags]]:
        """Yield each fold, with the commonest state of each row's value outside it, and whether that is nearly sure.

        All are (n_rows,). A number that is not seen goes by the nearest in rank, and a category by all the rows.
        """
        states, every_code = self.training.states, np.arange(codes.max() + 1)
        pairs, pair_of_row = np.unique(codes * self.training.state_count + states, return_inverse=True)
        pair_codes, pair_states = np.divmod(pairs, self.training.state_count)
        last_of_code = np.append(np.diff(pair_codes) > 0, True)
        for fold in self._folds:
            trained = self.training.weights - fold
            by_pair, by_code = np.bincount(pair_of_row, trained), np.bincount(codes, trained)
            guess = pair_states[np.lexsort((by_pair, pair_codes))[last_of_code]]
            expanded = by_pair * self.expansion[pair_states]
            of_guess = np.bincount(pair_codes, expanded * (pair_states == guess[pair_codes]))
            is_sure = (by_code > 0) & (of_guess >= _LEAST_PRECISION * np.bincount(pair_codes, expanded))
            if is_category:
                guess[by_code == 0] = np.bincount(states, trained).argmax()
            else:
                seen = np.flatnonzero(by_code)
                guess = guess[seen[np.rint(np.interp(every_code, seen, np.arange(len(seen)))).astype(int)]]
            yield fold, guess[codes], is_sure[codes]

    def _leaves_few_errors(self, lookups: list[tuple[Floats, Ints, Flags]]) -> bool:
        """Return whether the guesses remove nearly all the errors of always naming the commonest state."""
        states = self.training.states
        held_out = np.bincount(states, sum(self._folds, np.zeros(len(states))))
        blind_errors, errors = held_out.sum() - held_out.max(), sum(f[guess != states].sum() for f, guess, _ in lookups)
        return bool(blind_errors >= _FEWEST_CASES and errors <= _ERRORS_LEFT * blind_errors)

    def _hits_of_sure_guesses(self, lookups: list[tuple[Floats, Ints, Flags]]) -> Floats:
        """Return the cases by their sure guess and their state, as if all were held out: (n_states, n_states)."""
        training, size = self.training, self.training.state_count
        hits, held_out = np.zeros(size**2), np.zeros(size)
        for fold, guess, is_sure in lookups:
            cases = self._cases * fold / training.weights
            hits += np.bincount(guess * size + training.states, cases * is_sure, size**2)
            held_out += np.bincount(training.states, cases, size)
        return np.asarray(hits.reshape(size, size) * self._totals / np.maximum(held_out, 1e-300))

    def _of_phrases(self, texts: pl.Series) -> str | None:
        """Check a text's words and pairs of words. A text with many telling words is the case itself, and no leak."""
        if (size := self.training.state_count) > _MOST_STATES_FOR_PHRASES:
            return None
        states = self.training.states
        draws = np.random.default_rng(0).random(len(states)) * np.bincount(states)[states]
        phrases, rows, codes = _phrases(texts, chosen := np.argsort(draws)[:_MOST_TEXT_CELLS])
        sampled = np.bincount(codes * size + states[rows], self._cases[rows], len(phrases) * size).reshape(-1, size)
        totals = self._by_state(chosen)
        hits = sampled * self._totals / np.maximum(totals, 1e-300)
        is_telling = self._tells(hits, True, least_recall=0.05)
        words = np.flatnonzero(is_telling.any(axis=1) & ~phrases.str.contains(" ").to_numpy())
        # The words of one stock sentence are in the same rows, and count as one.
        patterns = np.unique(np.bincount(codes, draws[rows], len(phrases))[words].round(6))
        if len(patterns) > max(_WORDS_OF_A_WHOLE_CASE, 5 * len(self.training.cells)):
            return None
        for state in np.flatnonzero(is_telling.any(axis=0)):
            has_any, named = np.zeros(len(states), bool), list[str]()
            for count in range(_MOST_PHRASES):
                is_new = (states[rows] == state) & ~has_any[rows]
                best = (np.bincount(codes, self._cases[rows] * is_new, len(phrases)) * is_telling[:, state]).argmax()
                has_any[rows[codes == best]] = True
                named.append(quoted(phrases[int(best)]))
                recall = _RECALL_OF_PHRASES if count else 0.5
                if self._tells(self._by_state(has_any)[None], True, recall, totals)[0, state]:
                    return Message("the phrase {phrases}", phrases=either(named))
        return None


def _phrases(texts: pl.Series, rows: Ints) -> tuple[pl.Series, Ints, Ints]:
    """Return the distinct words and pairs of words in some rows' texts, and the row and the phrase of each use."""
    start = pl.col("text").str.slice(0, _MOST_CHARACTERS // 2)
    end = pl.col("text").str.slice(_MOST_CHARACTERS // 2).str.tail(_MOST_CHARACTERS // 2)
    words = (start + end).str.to_lowercase().str.extract_all(r"\w+").alias("phrase")
    single = pl.DataFrame({"row": rows, "text": texts.gather(rows)}).select("row", words)
    single = single.filter(pl.col("phrase").list.len() > 0).explode("phrase")
    is_same_row = pl.col("row") == pl.col("row").shift(-1)
    pairs = single.with_columns(pl.when(is_same_row).then(pl.col("phrase") + " " + pl.col("phrase").shift(-1)))
    uses = pl.concat([single, pairs.drop_nulls()]).unique(maintain_order=True)
    codes = uses["phrase"].rank("dense").to_numpy().astype(np.intp) - 1
    return uses["phrase"].unique().sort(), uses["row"].to_numpy(), codes
