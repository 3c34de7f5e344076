"""Which rows belong together, so that they are held out together and count as one case in an interval."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastloss.datasets.ids import FEWEST_IDS, group_codes, has_few_rows_each
from leastloss.datasets.linkage import linked_rows
from leastloss.datasets.sampling import Dataset
from leastloss.datasets.value_codes import dense, discordance, fixes_the_state, log_chances, pattern_codes, value_codes
from leastloss.models.training_set import Clusters, TrainingSet
from leastloss.utils import Flags, Floats, Ints, Message

# Copies that make up more of the data than this are a common kind of row, not one case repeated.
_LARGEST_SHARE_OF_COPIES = 0.1
_LEAST_ROWS_PER_ID = 1.2
_SHARE_WORTH_A_MENTION = 0.1  # of the rows, as repeats of others


class ClusteredRows(NamedTuple):
    """A training set with its clusters."""

    to_tune: TrainingSet
    """The rows, joined where they are surely of one case."""
    to_test: TrainingSet
    """The same, joined also where they only seem to be. A figure should err to the side of caution."""
    discounts: Floats
    """The factor by which each row tells a model less than a row on its own would: (n_rows,)."""
    reason: str | None
    """A sentence on why the cases are fewer than they seem, if they are so by much."""
    alike: Clusters
    """The clusters of `to_test`, joined also where rows agree in their cells and not in their states."""


class JoinedRows(NamedTuple):
    """Codes that the rows of a case share, from the fewest links to the most. Each array is (n_rows,)."""

    sure: Ints
    likely: Ints
    alike: Ints
    """Also joined where the cells agree and the states do not. Such rows tell less of how a column is distributed."""
    is_copy: Flags
    """Whether chance could not repeat each row."""


def clustered(dataset: Dataset, training: TrainingSet, is_group_stated: bool) -> ClusteredRows:
    """Return the training set of the dataset's sample, with the rows of each case joined.

    A stated group settles the matter. Otherwise rows are joined by an id that repeats, and by agreeing too well.
    """
    sample, count = dataset.sample, len(training)
    sure = likely = alike = groups = (
        np.arange(count) if sample.group is None else group_codes(sample.table, sample.group)
    )
    is_one_case = np.full(count, sample.group is not None or not dataset.weights_are_counts)
    patterns = pattern_codes(values := value_codes(training.features))
    if sample.group is None or not is_group_stated:
        sure, likely, alike, is_copy = joined_by_content(training, groups, values, patterns)
        is_one_case |= is_copy
    hashes = sample.cluster_hashes(training.columns) if dataset.is_sampled else None

    def clusters(codes: Ints) -> Clusters:
        return Clusters(codes, (np.bincount(codes, is_one_case) > 0) | (np.bincount(codes) > 1))

    def joined(codes: Ints) -> TrainingSet:
        return replace(training, found_clusters=clusters(codes), cluster_hashes=hashes)

    cases, by_group, reason = likely.max() + 1, count - groups.max() - 1, None
    if count - cases < _SHARE_WORTH_A_MENTION * count:
        if not dataset.weights_are_counts:
            reason = Message(
                "The weights cannot be counts of independent cases, so each row is one case: {cases:,} in all.",
                cases=cases,
            )
    elif 2 * by_group >= count - cases:
        reason = Message(
            "Rows with the same {group!r} stay together, as one case each: {cases:# case} in all.",
            group=sample.group,
            cases=cases,
        )
    else:
        reason = Message(
            "Rows that agree beyond chance stay together, as one case each: {cases:# case} in all.", cases=cases
        )
    discounts = _discounts(sure, patterns, training.states)
    return ClusteredRows(joined(sure), joined(likely), discounts, reason, clusters(alike))


def _discounts(codes: Ints, patterns: Ints, states: Ints) -> Floats:
    """Return 1 / (1 + (m - 1) ρ) for each row, where its cluster has m different rows whose states correlate by ρ.

    That is the inverse of Kish's design effect. Exact copies count as a weight does. All arrays are (n_rows,).
    """
    if codes.max() + 1 == len(codes):
        return np.ones(len(codes))
    firsts = np.unique(pattern_codes(np.array([codes, patterns])), return_index=True)[1]
    correlation = max(1 - discordance(codes[firsts], states[firsts]), 0)
    return np.asarray(1 / (1 + (np.bincount(codes[firsts])[codes] - 1) * correlation))


def joined_by_content(
    training: TrainingSet, groups: Ints, values: Ints, patterns: Ints, is_thorough: bool = True
) -> JoinedRows:
    """Return the groups as merged where rows are copies, share a value that acts as an id, or are `linked_rows`.

    `values` are the value codes, (n_columns, n_rows), and the other arrays are (n_rows,).
    """
    states, n_cells = training.states, len(training.cells)
    is_ordered = np.array(training.categories + (1,) * (len(values) - n_cells)) == 0
    is_copy, apart = _are_beyond_chance(training, values, patterns), len(states) + np.arange(len(states))
    codes = _union(groups, np.where(is_copy, patterns, apart))
    if len(values) > 1 and np.ptp(training.weights) == 0:
        _, firsts = np.unique(codes, return_index=True)
        repeating = [j for j in range(n_cells) if FEWEST_IDS <= values[j].max() + 1 <= len(states) / _LEAST_ROWS_PER_ID]
        ids = [j for j in repeating if _acts_as_an_id(dense(values[j, firsts]), is_ordered[j], states[firsts])]
        by_id = [dense(np.where(np.isfinite(training.cells[j]), values[j], apart)) for j in ids]  # a blank is no id
        codes = _union(codes, min(by_id, key=np.max)) if ids else codes
    firsts = np.unique(codes, return_index=True)[1]
    firsts = np.sort(firsts[np.unique(patterns[firsts], return_index=True)[1]])
    # Where most rows are chance copies, the possible rows are few and all have close neighbours.
    is_sparse = n_cells > 1 and 2 * len(firsts) > codes.max()
    if not is_sparse or not (links := linked_rows(values[:, firsts], is_ordered, states[firsts], is_thorough)):
        return JoinedRows(codes, codes, codes, is_copy)
    apart[firsts] = links.codes
    linked = _union(codes, apart)
    likely = linked if links.share_states else codes
    return JoinedRows(likely if links.are_certain else codes, likely, linked, is_copy)


def _are_beyond_chance(training: TrainingSet, values: Ints, patterns: Ints) -> Flags:
    """Return which rows chance would not repeat, (n_rows,), from their value codes and their pattern codes.

    Those are texts, and rows of which independent columns would give less than one. So are all rows, if they are a
    small part of those that might occur, and yet come in sets that share a state.
    """
    logs, total = log_chances(values, training.weights), training.weights.sum()
    for texts in training.features.texts:
        logs[~texts.blank] = -np.inf
    is_sparse = np.exp(logs[np.unique(patterns, return_index=True)[1]]).sum() < 0.5
    are_repeats = is_sparse and _are_cases(patterns, training.states)
    share = np.bincount(patterns, training.weights)[patterns] / total
    return np.asarray(((logs + np.log(total) < 0) | are_repeats) & (share <= _LARGEST_SHARE_OF_COPIES))


def _are_cases(codes: Ints, states: Ints) -> bool:
    """Return whether the codes, (n_rows,), part the rows into many small sets that each have one state."""
    is_repeating = FEWEST_IDS <= codes.max() + 1 <= len(codes) / _LEAST_ROWS_PER_ID
    return bool(is_repeating and has_few_rows_each(codes) and fixes_the_state(codes, states))


def _acts_as_an_id(codes: Ints, is_ordered: bool, states: Ints) -> bool:
    """Return whether a column's value codes, (n_rows,), fix the state, while a near value says little of it."""
    if not _are_cases(codes, states):
        return False
    by_value = states[np.unique(codes, return_index=True)[1]]
    by_chance = 1 - ((np.bincount(by_value) / len(by_value)) ** 2).sum()
    return not is_ordered or bool((np.diff(by_value) != 0).mean() > by_chance / 2)


def _union(first: Ints, second: Ints) -> Ints:
    """Return codes that join any two rows which share a code in either of two arrays. All are (n_rows,)."""
    first, second = dense(first), dense(second)
    if max(first.max(), second.max()) + 1 == len(first):
        return min(first, second, key=np.max)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(first)), (first, second + len(first))), (2 * len(first), 2 * len(first)))
    return dense(connected_components(links, directed=False)[1][first])
