"""Boosted trees, grown by LightGBM and then kept as plain arrays, so that deciding does without it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from leastloss.jit import threads
from leastloss.jit.threads import kernel
from leastloss.models.base import Part
from leastloss.models.calibration import log_shares
from leastloss.models.cross_validation import CrossValidation, FittedPart, Split
from leastloss.models.training_set import TrainingSet
from leastloss.tables import Column, Features
from leastloss.utils import Floats, Ints

Edges = Sequence[Floats | None]
"""The edges between each column's bins, or None for a column of categories."""

_SETTINGS = {
    "learning_rate": 0.06,
    "num_leaves": 31,
    "min_data_in_leaf": 10,
    "lambda_l2": 1.5,
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,  # OpenMP's idle threads spin, and starve any other fit; the boosters share our pool instead
    "verbose": -1,
}
_MOST_ROUNDS, _PATIENCE, _ROUNDS_UNTRIED = 600, 25, 50
_COLUMNS_PER_SPLIT = 1.4  # times the square root of their number
_ROUNDS_AT_ONCE = 5
_BINS = 250
_BLANK_GOES_LEFT = 2  # a bit of LightGBM's decision_type
_COLUMN, _LEFT, _RIGHT, _IF_BLANK, _MASK = range(5)


@dataclass(frozen=True, eq=False)
class Trees(Part):
    """Boosted trees, with the nodes of all of them numbered end to end."""

    roots: Ints
    """Each tree's first node, and the state whose evidence it adds to: (n_trees, 2)."""
    nodes: Ints
    """Each node's column, left child, right child, child for a blank, and start in `masks`: (n_nodes, 5).

    The column is -1 at a leaf, and the start is -1 unless the split is on categories.
    """
    values: Floats
    """The greatest number that goes left at each split, or the evidence at each leaf: (n_nodes,)."""
    masks: Ints
    """The masks of the splits on categories, end to end. Each has a 1 for every category that goes left."""
    log_shares: Floats
    """The log of each state's share of the training rows, which the evidence must not include: (n_states,)."""

    def evidence(self, features: Features) -> Floats:
        total = np.repeat(-self.log_shares[:, None], len(features), axis=1)
        add_trees(self.roots, self.nodes, self.values, self.masks, np.ascontiguousarray(features.cells.T), total)
        return total

    def is_valid(self, columns: Sequence[Column], states: int) -> bool:
        sizes = np.array([len(column.categories) for column in columns if column.kind != "text"])
        count = len(self.values)
        shapes = self.roots.shape[1:], self.nodes.shape, self.masks.ndim, self.log_shares.shape
        if shapes != ((2,), (count, 5), 1, (states,)) or {self.roots.dtype.kind, self.nodes.dtype.kind} != {"i"}:
            return False
        splits = np.flatnonzero(self.nodes[:, _COLUMN] >= 0)
        column, children, mask = self.nodes[splits, _COLUMN], self.nodes[splits, _LEFT:_MASK], self.nodes[splits, _MASK]
        return bool(
            ((self.roots >= 0) & (self.roots < [count, states])).all()
            and ((children > splits[:, None]) & (children < count)).all()
            and ((mask < 0) | ((sizes[column] > 0) & (mask + sizes[column] <= len(self.masks)))).all()
        )


@kernel
def add_trees(roots: Ints, nodes: Ints, values: Floats, masks: Ints, cells: Floats, sums: Floats) -> None:
    """Add each tree's leaf value to `sums`, (n_states, n_rows), for `cells` of shape (n_rows, n_columns)."""
    for tree in range(len(roots)):
        for i in range(len(cells)):
            node = roots[tree, 0]
            while nodes[node, _COLUMN] >= 0:
                cell, mask = cells[i, nodes[node, _COLUMN]], nodes[node, _MASK]
                if np.isnan(cell):
                    node = nodes[node, _IF_BLANK]
                else:
                    left = cell <= values[node] if mask < 0 else cell >= 0 and masks[mask + int(cell)] > 0
                    node = nodes[node, _LEFT if left else _RIGHT]
            sums[roots[tree, 1], i] += values[node]


def learn_trees(cv: CrossValidation) -> FittedPart:
    """Return boosted trees with their held-out evidence."""
    trees, folds = grow_trees(cv.training, list(cv))
    held_out = [each.evidence(held.features) for each, (_, held) in zip(folds, cv, strict=True)]
    return FittedPart(trees, lambda: cv.joined(held_out))


def grow_trees(training: TrainingSet, splits: Sequence[Split]) -> tuple[Trees, list[Trees]]:
    """Return the trees of all rows, and those of each fold. Rows that have `values` get a regression on them.

    The folds find when to stop, and the trees on all rows grow a little longer. Those give half of the evidence.
    The folds' own give the other half, which steadies it.
    """
    edges = [None if count else _edges(cells) for cells, count in zip(training.cells, training.categories, strict=True)]
    whole, *boosters = threads.run(lambda rows: _booster(rows[0], edges, rows[1]), [(training, None), *splits])
    rounds = _grow_together(whole, boosters) if boosters else _ROUNDS_UNTRIED
    folds = [_as_arrays(each, rounds, seen, edges) for each, (seen, _) in zip(boosters, splits, strict=True)]
    _grow(whole, int(1.1 * rounds) - whole.current_iteration())
    trees = _as_arrays(whole, int(1.1 * rounds), training, edges)
    return _mean([trees, _mean(folds)]) if folds else trees, folds


def _grow_together(whole: Any, boosters: Sequence[Any]) -> int:
    """Grow the folds' boosters in step, and return the number of rounds with the least held-out loss.

    A number for each fold would flatter its held-out evidence. The booster of all rows keeps pace, on another thread.
    """
    least, best = np.inf, _ROUNDS_AT_ONCE
    for rounds in range(_ROUNDS_AT_ONCE, _MOST_ROUNDS + 1, _ROUNDS_AT_ONCE):
        threads.run(lambda booster: _grow(booster, _ROUNDS_AT_ONCE), [whole, *boosters])
        if (loss := sum(booster.eval_valid()[0][2] for booster in boosters)) < least:
            least, best = loss, rounds
        if rounds - best >= _PATIENCE:
            break
    return best


def _grow(booster: Any, rounds: int) -> None:
    import lightgbm

    # Each thread has its own level of logging, and would warn on standard output until it has read our settings.
    lightgbm.Dataset(np.zeros((1, 1)), params=_SETTINGS).construct()
    for _ in range(rounds):
        booster.update()


def _mean(forests: Sequence[Trees]) -> Trees:
    """Return all of these trees as one part, whose evidence is the mean of theirs."""
    roots, nodes, values, node, mask = [], [], [], 0, 0
    for trees in forests:
        roots.append(trees.roots + np.array([node, 0]))
        nodes.append(np.where(trees.nodes < 0, -1, trees.nodes + np.array([0, node, node, node, mask])))
        values.append(trees.values / np.where(trees.nodes[:, _COLUMN] < 0, len(forests), 1))
        node, mask = node + len(trees.nodes), mask + len(trees.masks)
    masks, shares = np.concatenate([t.masks for t in forests]), np.mean([t.log_shares for t in forests], axis=0)
    return Trees(np.vstack(roots), np.vstack(nodes), np.concatenate(values), masks, shares)


def _edges(cells: Floats) -> Floats:
    """Return the edges between one column's bins, by rank. LightGBM's own would depend on where the 0 lies."""
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    levels = np.linspace(0, 1, _BINS // 2)[1:-1]
    by_rows = np.searchsorted(np.cumsum(counts), levels * counts.sum())
    chosen = np.arange(len(values)) if len(values) <= _BINS else np.union1d(by_rows, (levels * len(values)).astype(int))
    chosen = chosen[chosen < len(values) - 1]
    # Just off the middle of each gap, where a new value might fall exactly.
    return np.asarray(values[chosen] + 0.499 * (values[chosen + 1] - values[chosen]))


def _booster(training: TrainingSet, edges: Edges, held_out: TrainingSet | None = None) -> Any:
    """Return a LightGBM booster on the binned rows, with no trees yet."""
    import lightgbm

    def dataset(rows: TrainingSet, reference: Any = None) -> Any:
        columns = zip(rows.cells, edges, strict=True)
        binned = [x if e is None else np.where(np.isnan(x), np.nan, 1.0 + np.searchsorted(e, x)) for x, e in columns]
        categories = [j for j, each in enumerate(edges) if each is None]
        labels = rows.states if rows.values is None else rows.values
        return lightgbm.Dataset(
            np.array(binned).T, labels, reference, rows.weights, categorical_feature=categories, params=settings
        )

    states = training.state_count
    objective = {"objective": "binary"} if states == 2 else {"objective": "multiclass", "num_class": states}
    objective = objective if training.values is None else {"objective": "regression"}
    share = min(_COLUMNS_PER_SPLIT / len(edges) ** 0.5, 1)
    settings = _SETTINGS | objective | {"feature_fraction_bynode": share}
    if len(training) < 2 * _SETTINGS["min_data_in_leaf"]:
        settings |= {"bagging_freq": 0}
    booster = lightgbm.Booster(settings, reference := dataset(training))
    return booster if held_out is None else booster.add_valid(dataset(held_out, reference), "held out")


def _as_arrays(booster: Any, rounds: int, training: TrainingSet, edges: Edges) -> Trees:
    """Return a booster's first rounds as `Trees`, with thresholds in the columns' own units and not in bins.

    They are read from LightGBM's text format, in which each tree has a line of numbers for each key. Its JSON takes
    as long to write and parse as the trees take to grow. The splits of all trees come first, and then the leaves.
    """
    text = booster.model_to_string(rounds).partition("end of trees")[0]

    def lines(key: str) -> list[str]:
        return re.findall(f"\n{key}=(.*)", text)

    def numbers(key: str, dtype: type = np.int64) -> Any:
        return np.array(" ".join(lines(key)).split(), dtype)

    sizes, columns, thresholds = numbers("num_leaves") - 1, numbers("split_feature"), numbers("threshold", float)
    first_split = np.cumsum(sizes) - sizes
    first_leaf, trees = len(columns) + first_split + np.arange(len(sizes)), np.repeat(np.arange(len(sizes)), sizes)
    children = np.array([numbers("left_child"), numbers("right_child")])  # leaf i is written ~i
    left, right = np.where(children < 0, first_leaf[trees] + ~children, first_split[trees] + children)
    for column, cuts in enumerate(edges):
        if cuts is not None:
            bins_left = thresholds[columns == column].clip(0, len(cuts) + 1).astype(int)
            thresholds[columns == column] = np.array([-1e308, *cuts, 1e308])[bins_left]
    widths = np.array(training.categories)[columns]
    starts = np.where(widths > 0, np.cumsum(widths) - widths, -1)
    # Each split on categories has a set of bits, in as many words of 32 as it needs.
    words = np.array([high - low for line in lines("cat_boundaries") for low, high in pairwise(map(int, line.split()))])
    bits = np.unpackbits(numbers("cat_threshold").astype("<u4").view(np.uint8), bitorder="little")
    shifts = np.repeat(starts[widths > 0] - 32 * (np.cumsum(words) - words), 32 * words.astype(int)).astype(int)
    masks = np.zeros(widths.sum(), np.int64)
    masks[(np.arange(len(bits)) + shifts)[bits > 0]] = 1
    if_blank = np.where((widths == 0) & (numbers("decision_type") & _BLANK_GOES_LEFT > 0), left, right)
    leaves, states = numbers("leaf_value", float), training.state_count
    owners = np.arange(len(sizes)) % states if states > 2 else np.ones_like(sizes)
    return Trees(
        np.column_stack([np.where(sizes > 0, first_split, first_leaf), owners]),
        np.vstack([np.column_stack([columns, left, right, if_blank, starts]), np.full((len(leaves), 5), -1)]),
        np.append(thresholds, leaves),
        masks,
        log_shares(training.counts),
    )
