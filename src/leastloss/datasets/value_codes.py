"""Rows as codes of their values, by which to tell which rows are equal and how likely that is by chance."""

import numpy as np

from leastloss.tables import Features
from leastloss.utils import Floats, Ints

# A value is as good as fixed within a set of rows if it differs this much less often than between any two rows.
_NEARLY_FIXED = 0.1
_CLEAR_ERRORS = 3.5  # standard errors of the log of a ratio of variances


def value_codes(features: Features) -> Ints:
    """Return the rank of each cell among its column's distinct values, with blanks last: (n_columns, n_rows)."""
    ranked_texts = (each.strings.rank("dense").to_numpy() for each in features.texts)
    codes = [dense(column) for column in (*features.cells, *ranked_texts)]
    return np.array(codes, np.int32).reshape(len(codes), len(features))


def dense(values: Floats | Ints) -> Ints:
    """Return the rank of each value among the distinct ones: (n_rows,)."""
    return np.unique(values, return_inverse=True)[1]


def pattern_codes(codes: Ints) -> Ints:
    """Return a code that equal rows share, (n_rows,), from value codes of shape (n_columns, n_rows)."""
    patterns = np.zeros(codes.shape[1], np.int64)
    for column in codes:
        if patterns.max() > np.iinfo(np.int64).max // (2 * (size := int(column.max()) + 1)):
            patterns = dense(patterns).astype(np.int64)
        patterns = patterns * size + column
    return dense(patterns)


def log_chances(codes: Ints, weights: Floats) -> Floats:
    """Return the log of each row's chance if its columns were independent: (n_rows,). `codes` are value codes."""
    logs = (np.log(np.bincount(column, weights)[column] / weights.sum()) for column in codes)
    return sum(logs, np.zeros(len(weights)))


def discordance(codes: Ints, states: Ints) -> float:
    """Return how often a row's state differs from the last with its code, as a share of how often chance has it so.

    Both arguments are (n_rows,). Without any repeated code it is 1.
    """
    order = np.argsort(codes, kind="stable")
    is_repeat, differs = np.diff(codes[order]) == 0, np.diff(states[order]) != 0
    by_chance = 1 - ((np.bincount(states) / len(states)) ** 2).sum()
    return float((differs[is_repeat].sum() + 1) / (by_chance * is_repeat.sum() + 1))


def has_own_levels(codes: Ints, ranks: Ints) -> bool:
    """Return whether rows with the same code are clearly more alike than rows with codes that are next to each other.

    That is so of a customer's number, and not of an amount, whose effect is smooth. `codes` are dense and follow the
    order of the values, and `ranks` that of the states: (n_rows,) each.
    """
    sizes = np.bincount(codes)
    means, pairs, repeats = np.bincount(codes, ranks) / sizes, len(sizes) - 1, len(codes) - len(sizes)
    if not (pairs and repeats):
        return False
    within = np.square(ranks - means[codes]).sum() / repeats
    between = (np.square(np.diff(means)) / (1 / sizes[1:] + 1 / sizes[:-1])).mean()
    return bool(between > within * np.exp(_CLEAR_ERRORS * np.sqrt(3 / pairs + 2 / repeats)))


def fixes_the_state(codes: Ints, states: Ints) -> bool:
    """Return whether rows with the same code nearly always have the same state. Both arguments are (n_rows,)."""
    return discordance(codes, states) <= _NEARLY_FIXED
