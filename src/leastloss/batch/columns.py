"""The kinds of column that a table of decisions has."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from leastloss.policy.core import PolicyBase
from leastloss.policy.rules import rules_applied
from leastloss.utils import Flags, Floats, Ints, Message, patterns

EXPLAINING = Message("Explaining")
"""The label of the progress bar for reasons."""


def enum_column(name: str, labels: Sequence[str], codes: Ints) -> pl.Series:
    """Return a column with the label of each code (n_rows,), and null for -1."""
    return pl.Series(name, labels, pl.Enum(labels)).gather(pl.Series(codes).replace(-1, None))


def float_column(name: str, numbers: Floats) -> pl.Series:
    """Return a column of these numbers (n_rows,), with null for NaN."""
    return pl.Series(name, numbers, nan_to_null=True)


def rule_column(policy: PolicyBase, applied: Flags) -> pl.Series:
    """Return the column that names the rules which applied to each row, given them as (n_rules, n_rows)."""
    codes, names = np.zeros(applied.shape[1], int), list[str | None]()
    for pattern, rows in patterns(applied):
        codes[rows] = len(names)
        names.append(rules_applied(policy, pattern))
    return pl.Series("rule", names, pl.String).gather(codes)


def reason_columns(texts: Sequence[Sequence[str]], is_decided: Flags, count: int) -> list[pl.Series]:
    """Return so many columns of reasons. `texts` has those of each row that `is_decided` marks: (n_rows,)."""
    places = pl.Series(np.where(is_decided, np.cumsum(is_decided) - 1, len(texts)))
    by_rank = ([line[rank] if rank < len(line) else None for line in texts] for rank in range(count))
    return [pl.Series(f"reason_{k}", [*each, None], pl.String).gather(places) for k, each in enumerate(by_rank, 1)]
