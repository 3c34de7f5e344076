"""What a model, and each part of a learned one, can do. Callers ask for an ability, and never for a model's name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from leastloss.tables import Column, Features, Texts
from leastloss.theory.distributions import Observable
from leastloss.theory.uncertainty import EvidenceUncertainty
from leastloss.theory.value_of_information import Prospect
from leastloss.utils import Flags, Floats

_RULED_OUT = -300.0  # stands for the log odds of a state that a stated likelihood rules out

History = Mapping[int, Sequence[float]]
"""The cells observed so far for one case, by column and in order."""

Terms = dict[tuple[int, ...], Floats]
"""Evidence of shape (n_states, n_rows), by the column or the set of columns that gives it."""


class Attributions(NamedTuple):
    """Some rows' evidence, taken apart by column and by word."""

    total: Floats
    """The whole evidence: (n_states, n_rows)."""
    terms: Terms
    """The evidence of each column or set of columns."""
    words: Callable[[int], Iterable[tuple[int, str, Floats]]]
    """A function from a row to the column, the text and the evidence (n_states,) of each of its distinct words."""


@dataclass(frozen=True)
class Component:
    """One normal component of a state's density, in the columns' own names and units."""

    state: str
    share: float
    """The component's share of the state's rows."""
    means: dict[str, float]
    sds: dict[str, float]
    correlations: list[list[float]]
    """The correlation matrix, in the order of `means`."""
    chances: dict[str, dict[str, float]]
    """The probability of each category, by column."""


class Likelihoods(Protocol):
    """The ability to give true likelihoods, and not only their ratios, for observations taken in order."""

    def log_likelihood(self, history: History, column: int, cell: float) -> Floats:
        """Return log p(cell | state, history), of shape (n_states,)."""

    def predictive(self, history: History, columns: Sequence[int]) -> dict[tuple[int, ...], Prospect]:
        """Return what may come of measuring these columns next, by the columns of each independent measurement."""

    def marginal(self, column: int) -> Observable:
        """Return the distribution of one column alone in each state."""

    def draw(self, state: int, count: int, rng: np.random.Generator) -> Floats:
        """Return simulated cases of one state, of shape (n_columns, count)."""


class ReadsColumns(Protocol):
    """What the notes on a row need of any model, whether its state is a class or a number. See `Model`."""

    @property
    def name(self) -> str: ...

    def unseen_is_evidence(self, column: int) -> bool: ...

    def unfamiliar(self, text: int, texts: Texts) -> Flags: ...


class Model:
    """A source of evidence. It never gives a posterior, so that a new prior or new losses need no refit."""

    least_log_odds: ClassVar[float] = -np.inf
    """The floor on a state's log odds against the likeliest. It is finite for a model learned from rows."""

    name: str
    """The name to show to the user."""

    @property
    def likelihoods(self) -> Likelihoods | None:
        """The model's true likelihoods, or None if it knows them only up to a constant per row."""
        return None

    @property
    def main_part(self) -> "Part":
        """The part by which to describe the model. A plain `Part` has nothing to say."""
        return Part()

    def evidence(self, features: Features) -> Floats:
        """Return log likelihoods up to a constant per row: (n_states, n_rows). Unknown columns are averaged over."""
        raise NotImplementedError

    def uncertainty(self, features: Features, counts: Floats) -> EvidenceUncertainty | None:
        """Return the error of the evidence, or None if that is exact or if the model cannot tell.

        `counts` is each state's weight in training. The error of the prior is no part of it.
        """
        return None

    def unseen_is_evidence(self, column: int) -> bool:
        """Return whether a category that training never saw has an effect in this column. Otherwise it is neutral."""
        return False

    def unfamiliar(self, text: int, texts: Texts) -> Flags:
        """Return which texts training cannot speak to, and so give no evidence: (n_rows,).

        `text` is their column's index among the text columns. A blank is not such a text.
        """
        return np.zeros(len(texts.strings), bool)

    def information_value(
        self, features: Features, columns: list[int], posterior: Floats, losses: Floats
    ) -> Floats | None:
        """Return the loss that each row may expect to save by learning these columns, or None if it must be simulated.

        `posterior` is (n_states, n_rows), `losses` is (n_actions, n_states, n_rows or 1), and the result is (n_rows,).
        """
        return None

    def simulate(self) -> Features:
        """Return equally many cases of each state in turn, from the joint distribution that a model with tests has."""
        raise NotImplementedError

    def responsibilities(self, features: Features) -> tuple[Floats, Floats]:
        """Return each component's share of its state in that distribution, and its chance given the state and a row.

        They are (n_components,) and (n_components, n_rows), with the components of all states end to end.
        """
        raise NotImplementedError

    def attributions(self, features: Features) -> Attributions:
        """Return the evidence by column: by default, what it would lose if that column alone were unknown."""

        def finite(some: Features) -> Floats:
            logs = self.evidence(some)
            return np.where(logs == -np.inf, logs.max(axis=0) + _RULED_OUT, logs)

        total, known = finite(features), np.flatnonzero(features.is_known[: len(features.cells)]).tolist()
        terms: Terms = {(j,): total - finite(self.main_part.without(j, features)) for j in known}
        return Attributions(total, terms, lambda _: ())


class Part:
    """One source of evidence in a learned model. A subclass is a frozen dataclass, and overrides what it can do."""

    reads_cells: ClassVar[bool] = True
    """Whether it reads numbers, dates and categories. Otherwise it reads text."""
    is_calibrated: ClassVar[bool] = False
    """Whether its fit includes calibration, so that on its own it needs none."""
    is_naive: ClassVar[bool] = False
    """Whether it takes columns and tokens to be independent. If so, its reasons are given before calibration."""

    def evidence(self, features: Features) -> Floats:
        """Return uncalibrated evidence, of shape (n_states, n_rows)."""
        raise NotImplementedError

    def variances(self, features: Features, counts: Floats) -> Floats | None:
        """Return how unsure the part is of its own evidence, (n_states, n_rows), or None if it cannot tell.

        The variance of the log odds of two states is the sum of theirs. `counts` is each state's weight in training.
        """
        return None

    def unseen_is_evidence(self, column: int) -> bool:
        """Return whether a category that training never saw has an effect, which it shares with the rare ones."""
        return False

    def is_valid(self, columns: Sequence[Column], states: int) -> bool:
        """Return whether arrays read from a file suit these columns and states. Kernels do not check bounds."""
        return False

    def terms(self, features: Features) -> Terms | None:
        """Return the evidence as a sum of terms by column, or None if it is no such sum."""
        return None

    def shared_out(self, evidence: Floats) -> Terms | None:
        """Return the calibrated evidence, (n_states, n_rows), by column; or None if only the cells can tell that."""
        return None

    def token_evidence(self, text: int, texts: Texts) -> Floats | None:
        """Return the evidence of each token of a single text, (n_states, n_tokens), or None if it gives none."""
        return None

    def without(self, column: int, features: Features) -> Features:
        """Return the features with this column's information taken out."""
        return features.only(features.is_known & (np.arange(len(features.is_known)) != column))

    def knots(self, column: int) -> Floats | None:
        """Return the values between which the column's own table is linear, or None if it has no such table."""
        return None

    def table(self, column: int, features: Features) -> Floats | None:
        """Return the column's own table read at these rows, (n_states, n_rows), or None if it has no table."""
        return None

    def conjunctions(self, columns: Sequence[Column]) -> Iterable[tuple[tuple[str, ...], float, Floats]]:
        """Return the sets of conditions that give evidence together.

        Each is the conditions in words, the share of the training rows that meet them, and the evidence: (n_states,).
        """
        return ()

    def components(self, columns: Sequence[Column], states: Sequence[str]) -> Iterable[Component]:
        """Return the normal components of each state's density, the largest first, if it has any."""
        return ()
