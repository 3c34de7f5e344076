"""Sparse tables over tokens, whose size follows what was seen, and the part whose weights are such tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from leastloss.models.base import Part
from leastloss.models.text import kernels
from leastloss.models.text.familiarity import familiarity
from leastloss.tables import Column, Features, Texts, hash_table, look_up, number_tokens
from leastloss.utils import Flags, Floats, Ints, signed_sum

_LEAST_FAMILIARITY = 0.5
_UNSEEN_VARIANCE = 4.0  # in each state: about that of a typical weight's prior


@dataclass(frozen=True, eq=False)
class TokenTable:
    """A value for each token and state that were seen together, in one text column."""

    keys: Ints
    """The tokens' hashes: (n_tokens,)."""
    offsets: Ints
    """The bounds of each token's entries, (n_tokens + 1,): token t owns those from item t to item t + 1."""
    states: Ints
    """Each entry's state: (n_entries,), as are the `values`."""
    values: Floats

    @classmethod
    def counted(cls, texts: Texts, states: Ints, weights: Floats) -> Self:
        """Return the table of the weight of the rows of each state that hold each token."""
        (keys, indices), rows = texts.vocabulary, np.flatnonzero(weights)
        order, owners = rows[np.argsort(states[rows], kind="stable")], states.astype(np.int32)
        lists = kernels.count_tokens(texts.tokens.starts, indices, len(keys), order, owners, weights)
        return cls(keys, *kernels.by_token(*lists, len(keys)))

    def over(self, states: Ints) -> Self:
        """Return the table with these of its states, in this order. Those left out must have no entries."""
        places = np.zeros(max(states.max(initial=0), self.states.max(initial=0)) + 1, np.int64)
        places[states[states >= 0]] = np.flatnonzero(states >= 0)
        return replace(self, states=places[self.states])

    def counted_again(self, texts: Texts, states: Ints, weights: Floats, state_count: int) -> Self:
        """Return what some rows once added to this table of counts, so that it can be taken away.

        A row that was learned in format 1 was counted with its disguises, and only then are all those tokens here.
        """
        disguised = replace(texts, keeps_disguises=True)
        starts = disguised.tokens.starts
        is_old = kernels.count_known(starts, self.find(disguised)) == np.diff(starts)
        old, new = self.counted(disguised, states, weights * is_old), self.counted(texts, states, weights * ~is_old)
        return old.plus(new, 1, state_count)

    def plus(self, other: Self, sign: int, state_count: int) -> Self:
        """Return the sum of two tables of counts, or the difference if `sign` is -1.

        A token that is left with no weight is dropped, as if it had never been seen.
        """
        keys, indices = number_tokens(np.concatenate([self.keys, other.keys]))
        tokens = indices[np.concatenate([self.tokens, other.tokens + len(self.keys)])].astype(np.int64)
        cells = tokens * state_count + np.concatenate([self.states, other.states])
        cells, places = np.unique(cells, return_inverse=True)
        old, new = np.split(places, [len(self.values)])
        values = signed_sum(np.bincount(old, self.values, len(cells)), np.bincount(new, other.values, len(cells)), sign)
        (tokens, states), values = np.divmod(cells[values > 0], state_count), values[values > 0].astype(float)
        sizes = np.bincount(tokens, minlength=len(keys))
        return type(self)(keys[sizes > 0], np.cumsum(np.append(0, sizes[sizes > 0])), states, values)

    @cached_property
    def tokens(self) -> Ints:
        """Each entry's token: (n_entries,)."""
        return np.repeat(np.arange(len(self.keys)), np.diff(self.offsets))

    def only(self, kept: Flags) -> Self:
        """Return the table of the `kept` tokens, which is (n_tokens,)."""
        entries = kept[self.tokens]
        offsets = np.cumsum(np.append(0, np.diff(self.offsets)[kept]))
        return type(self)(self.keys[kept], offsets, self.states[entries], self.values[entries])

    def find(self, texts: Texts) -> Ints:
        """Return the index here of each token of the texts, or -1."""
        return look_up(self._slots, self.keys, texts.tokens.hashes)

    def unfamiliar(self, texts: Texts) -> Flags:
        """Return which texts are not blank, and yet unlike all that this table of counts has seen: (n_rows,)."""
        shares = familiarity(*texts.tokens, self._slots, self.keys)
        if (found := shares < _LEAST_FAMILIARITY).any():
            # The more new tokens ordinary texts have, the less they show. From a quarter on, only the script counts.
            found = (shares <= max(_LEAST_FAMILIARITY - 2 * self._novelty, 0)) & ~texts.blank
        return np.asarray(found | texts.is_ciphertext)

    def sums(self, starts: Ints, tokens: Ints, values: Floats, states: int) -> Floats:
        """Return the sum of `values`, (n_entries,), over each row's tokens: (n_states, n_rows).

        `tokens` are as `find` gives them, and row r has those from `starts[r]` to `starts[r + 1]`.
        """
        sums = np.zeros((len(starts) - 1, states))
        kernels.add_tokens(starts, tokens, self.offsets, self.states, values, sums)
        return sums.T

    def is_valid(self, states: int) -> bool:
        """Return whether arrays read from a file make a table over this number of states."""
        return (
            all(array.dtype.kind == "i" and array.ndim == 1 for array in (self.keys, self.offsets, self.states))
            and len(self.offsets) == len(self.keys) + 1
            and self.offsets[0] == 0
            and bool((np.diff(self.offsets) >= 0).all() and ((self.states >= 0) & (self.states < states)).all())
            and self.values.shape == self.states.shape == (self.offsets[-1],)
        )

    @cached_property
    def _novelty(self) -> float:
        """The share of a new text's tokens that no row has held, in the state where that is greatest.

        It is Good and Turing's estimate: the share of the counts that are of tokens which only one row held.
        """
        rows = np.bincount(self.tokens, self.values)[self.tokens]
        is_single = rows < 1.999999 * max(1, rows.min(initial=np.inf))  # forgetting may leave 2 a little short
        singles, totals = (np.bincount(self.states, each) for each in (self.values * is_single, self.values))
        return float((singles[totals > 0] / totals[totals > 0]).max(initial=0))

    @cached_property
    def _slots(self) -> Ints:
        return hash_table(self.keys, len(self.keys))


def damping(texts: Texts) -> Floats:
    """Return 1 / √tokens for each text: (n_rows,).

    A text's tokens overlap so much that its evidence grows far more slowly than its length.
    """
    return 1 / np.sqrt(np.maximum(np.diff(texts.tokens.starts), 1))


@dataclass(frozen=True, eq=False)
class TokenWeights(Part):
    """Logistic regression on the tokens of all text columns.

    evidence = intercept + Σ over text columns of damping × Σ the weights of the tokens present.
    """

    reads_cells = False

    tables: tuple[TokenTable, ...]
    intercept: Floats
    weight_variances: tuple[Floats, ...] | None = None
    """The posterior variance of each table's weights, (n_entries,), or None if they were saved in format 1."""

    def evidence(self, features: Features) -> Floats:
        total = np.repeat(self.intercept[:, None], len(features), axis=1)
        for table, texts in zip(self.tables, features.texts, strict=True):
            total += damping(texts) * table.sums(texts.tokens.starts, table.find(texts), table.values, len(total))
        return total

    def variances(self, features: Features, counts: Floats) -> Floats | None:
        """Return the damped sum of the weights' variances. A token that has no weight might have had any."""
        if self.weight_variances is None:
            return None
        total = np.zeros((len(counts), len(features)))
        for table, variances, texts in zip(self.tables, self.weight_variances, features.texts, strict=True):
            starts, tokens = texts.tokens.starts, table.find(texts)
            unseen = np.diff(starts) - kernels.count_known(starts, tokens)
            total += damping(texts) ** 2 * (
                table.sums(starts, tokens, variances, len(counts)) + _UNSEEN_VARIANCE * unseen
            )
        return total

    def token_evidence(self, text: int, texts: Texts) -> Floats:
        """Return the evidence of each token of a single text: (n_states, n_tokens)."""
        table, tokens = self.tables[text], self.tables[text].find(texts)
        return table.sums(np.arange(len(tokens) + 1), tokens, table.values, len(self.intercept)) * damping(texts)

    def is_valid(self, columns: Sequence[Column], states: int) -> bool:
        variances = self.weight_variances
        return (
            self.intercept.shape == (states,)
            and len(self.tables) == sum(column.kind == "text" for column in columns)
            and all(table.is_valid(states) for table in self.tables)
            and (variances is None or [each.shape for each in variances] == [t.values.shape for t in self.tables])
            and all((each >= 0).all() for each in variances or ())
        )
