"""Naive Bayes on one text column: a multinomial over the tokens present, from counts that add."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from leastloss.models.base import Part
from leastloss.models.text.kernels import count_known
from leastloss.models.text.table import TokenTable, damping
from leastloss.models.training_set import TrainingSet
from leastloss.tables import Column, Features, Texts
from leastloss.utils import Floats, Ints

_OVERLAP = 20  # about how many tokens a word has. They come and go together, and so err as one
UNSEEN_LIMIT = 0.5
"""The `unseen_limit` of "naive". As it is under 1, a token that one row alone held counts for that row's state."""


@dataclass(frozen=True, eq=False)
class TokenCounts(Part):
    """Multinomial naive Bayes on one text column. A token that no row held is passed over.

    p(token | state) = (count + α) / (total + α × vocabulary). Its log is log(1 + count / α), which is 0 for most
    pairs and so sparse, plus a term per state.
    """

    reads_cells = False
    is_naive = True

    text: int
    """The column's index among the text columns."""
    counts: TokenTable
    state_count: int
    damped: bool
    """Whether the evidence is divided by the square root of the text's number of tokens."""
    unseen_limit: float | None = None
    """If given, a token that a state never had is at most as likely there as one of this count is in any other state.

    A state with little text gets a smaller α to that end. With one α for all, a message that is taught as the common
    state would come to look like the rare one.
    """

    @classmethod
    def fit(cls, rows: TrainingSet, text: int, damped: bool, unseen_limit: float | None = None) -> Self:
        counts = TokenTable.counted(rows.features.texts[text], rows.states, rows.weights)
        return cls(text, counts, rows.state_count, damped, unseen_limit)

    def evidence(self, features: Features) -> Floats:
        texts = features.texts[self.text]
        return self._evidence(texts, texts.tokens.starts)

    def variances(self, features: Features, counts: Floats) -> Floats:
        """Return the sum over the tokens of 1 / (count + 1), the variance of a count's log, times their overlap."""
        texts, values = features.texts[self.text], self.counts.values
        starts, tokens = texts.tokens.starts, self.counts.find(texts)
        # That is 1 for a state that never had the token, which has no entry.
        sums = np.diff(starts) - self.counts.sums(starts, tokens, values / (values + 1), self.state_count)
        return _OVERLAP * sums * (damping(texts) ** 2 if self.damped else 1)

    def token_evidence(self, text: int, texts: Texts) -> Floats | None:
        """Return the evidence of each token of a single text, (n_states, n_tokens), if it is of this part's column."""
        return self._evidence(texts, np.arange(len(texts.tokens.hashes) + 1)) if text == self.text else None

    def is_valid(self, columns: Sequence[Column], states: int) -> bool:
        texts = sum(column.kind == "text" for column in columns)
        is_limit_valid = self.unseen_limit in (None, UNSEEN_LIMIT)
        return 0 <= self.text < texts and self.state_count == states and is_limit_valid and self.counts.is_valid(states)

    def _evidence(self, texts: Texts, starts: Ints) -> Floats:
        """Return the evidence of each run of the texts' tokens that `starts` bounds: (n_states, n_runs)."""
        tokens, (by_entry, by_state) = self.counts.find(texts), self._logs
        sums = self.counts.sums(starts, tokens, by_entry, self.state_count)
        return (sums + by_state[:, None] * count_known(starts, tokens)) * (damping(texts) if self.damped else 1)

    @cached_property
    def _logs(self) -> tuple[Floats, Floats]:
        """The two terms of log p(token | state): by entry, (n_entries,), and by state, (n_states,)."""
        # The more states share the vocabulary, the less of it each one uses.
        alpha = 0.7 / np.sqrt(self.state_count)
        totals = np.bincount(self.counts.states, self.counts.values, self.state_count)
        vocabulary = max(len(self.counts.keys), 1)
        alphas, rarity = np.full(self.state_count, alpha), totals / alpha + vocabulary  # 1 / p(a token never seen)
        if self.unseen_limit and (is_low := rarity < (least := rarity.max() / (1 + self.unseen_limit / alpha))).any():
            alphas[is_low], rarity[is_low] = np.where(totals > 0, totals, 1)[is_low] / (least - vocabulary), least
        return np.log1p(self.counts.values / alphas[self.counts.states]), -np.log(rarity)
