"""The predictors that the curves and trees read: a column's own cells, the parts of a date, or a text's score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from leastloss.models.text.table import TokenTable, damping
from leastloss.tables import Column, Features, Texts
from leastloss.utils import Floats

CELL, LEVEL, WEEKDAY, SEASON, HOUR, TEXT, CODE = "cell", "level", "weekday", "season", "hour", "text", "code"
YEAR = 365.2425
"""The mean number of days in a year."""
_FARTHEST_AHEAD, _LAG = 25.0, 0.2  # in horizons; the latest level is an average over rows about that old

_OF_CELLS: dict[str, Callable[[Floats], Floats]] = {
    CELL: lambda cells: cells,
    LEVEL: lambda times: times,
    WEEKDAY: lambda days: (np.floor(days) + 3) % 7,  # day 0 was a Thursday
    SEASON: lambda days: days % YEAR,
    HOUR: lambda days: np.round(days % 1 * 24, 4),
}


@dataclass(frozen=True, eq=False)
class TextScore:
    """A linear regression on the tokens of one text column."""

    counts: TokenTable
    """The weight of the training rows that hold each token, as of a single state."""
    weights: Floats
    """The weight of each token: (n_tokens,)."""

    def scores(self, texts: Texts) -> Floats:
        """Return each text's score, (n_rows,): NaN for an unfamiliar text, and for a blank that is no evidence."""
        sums = self.counts.sums(texts.tokens.starts, self.counts.find(texts), self.weights, 1)[0]
        is_unknown = self.counts.unfamiliar(texts) | (texts.blank & (not texts.blank_is_token))
        return np.where(is_unknown, np.nan, sums * damping(texts))

    def is_valid(self) -> bool:
        """Return whether arrays read from a file make such a regression."""
        return self.counts.is_valid(1) and self.weights.shape == self.counts.values.shape


@dataclass(frozen=True)
class Drift:
    """How much greater the errors were in a forward test than on folds, as the level moves after the last row."""

    excess: float = 0.0
    """The excess variance at one `horizon` ahead, as a share of that on folds."""
    column: int | None = None
    """The column that says when each row arose, if the model has it."""
    latest: float = 0.0
    """The time of the last training row."""
    horizon: float = 1.0
    """The mean time by which the test's rows came after those that it learned from."""

    def log_widening(self, features: Features) -> Floats | float:
        """Return the log of the factor on each row's scale, (n_rows,). The variance grows as a random walk's does."""
        if self.column is None:
            return float(np.log1p(self.excess) / 2)
        ahead = np.nan_to_num((features.cells[self.column] - self.latest) / self.horizon, nan=1.0)
        return np.asarray(np.log1p(self.excess * (ahead.clip(0, _FARTHEST_AHEAD) + _LAG * (ahead > 0))) / 2)


@dataclass(frozen=True, eq=False)
class Predictors:
    """The way from a model's columns to its predictors. With none, there is one predictor that is always 0."""

    sources: tuple[int, ...]
    """The column of each predictor."""
    parts: tuple[str, ...]
    """What each predictor takes from its column: "cell", "code", "level", "weekday", "season", "hour" or "text".

    The "code" is a category: each of the column's codes in order, and last any other value.
    """
    texts: tuple[TextScore, ...] = ()
    """The regression of each text column."""
    drift: Drift = Drift()
    codes: dict[int, tuple[float, ...]] = field(default_factory=dict)
    """The codes of each column that has any, and last the value at which they read its curve."""

    def categories(self, columns: Sequence[Column]) -> list[int]:
        """Return the number of categories of each predictor, or 0 for a number."""
        pairs = zip(self.sources, self.parts, strict=True)
        return [
            7 if part == WEEKDAY else len(self.codes[j]) if part == CODE else len(columns[j].categories)
            for j, part in pairs
        ] or [0]

    def cells(self, features: Features, are_new: bool = True) -> Floats:
        """Return the predictors of some rows: (n_predictors, n_rows).

        If they `are_new`, one without a time has the latest level.
        """
        plain = len(features.cells)
        if self.parts == (CELL,) * plain and plain:
            return np.ascontiguousarray(features.cells)
        cells = np.zeros((max(len(self.parts), 1), len(features)))
        for line, j, part in zip(cells, self.sources, self.parts, strict=False):
            if part == TEXT:
                line[:] = self.texts[j - plain].scores(features.texts[j - plain])
            elif j in self.codes:
                line[:] = _of_coded(features.cells[j], self.codes[j], part)
            else:
                line[:] = _OF_CELLS[part](features.cells[j])
            if part == LEVEL and are_new:
                line[np.isnan(line)] = self.drift.latest
        return cells

    def is_valid(self, columns: Sequence[Column]) -> bool:
        """Return whether what was read from a file suits these columns."""
        kinds, drift = [column.kind for column in columns], self.drift
        plain, pairs = len(kinds) - kinds.count("text"), list(zip(self.sources, self.parts, strict=False))
        allowed = {"text": [TEXT], "category": [CELL], "date": [*_OF_CELLS]}
        return (
            len(self.sources) == len(self.parts)
            and all(0 <= j < len(kinds) and part in allowed.get(kinds[j], [CELL, LEVEL, CODE]) for j, part in pairs)
            and {j for j, part in pairs if part == CODE} == set(self.codes)
            and all(each and each[:-1] == columns[j].codes for j, each in self.codes.items())
            and (self.parts != (CELL,) * plain or self.sources == tuple(range(plain)))
            and len(self.texts) == kinds.count("text")
            and all(each.is_valid() for each in self.texts)
            and (drift.column is None or 0 <= drift.column < plain)
            and bool(np.isfinite([drift.excess, drift.latest, drift.horizon]).all())
            and drift.excess >= 0 < drift.horizon
        )


def _of_coded(cells: Floats, codes: tuple[float, ...], part: str) -> Floats:
    """Return one predictor of a column with codes, (n_rows,). `codes` is as in `Predictors`."""
    levels = np.where(np.isnan(cells), np.nan, len(codes) - 1)
    for level, code in enumerate(codes[:-1]):
        levels[cells == code] = level
    return levels if part == CODE else np.where(levels < len(codes) - 1, codes[-1], cells)
