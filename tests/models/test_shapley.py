"""A scorecard's evidence by column, against Shapley values by brute force."""

from itertools import permutations

import numpy as np

from leastloss.models.scorecard.crosses import KEY_BASE, UNBOUNDED, CategoryPairs, Conjunctions
from leastloss.models.scorecard.kernels import SIDE
from leastloss.models.scorecard.layout import Axis, TableLayout
from leastloss.models.scorecard.shapley import SplitCurves

NUMBER = Axis(np.linspace(-2, 2, 11), np.append(np.linspace(0, 5, 11), [SIDE - 2, SIDE - 1]))
CATEGORY = Axis(None, np.array([0, 1, 2, SIDE - 2, SIDE - 1.0]))


def by_column(layout, tables, training, cells):
    shares = layout.scatter(layout.locate(training), np.full((training.shape[1], 1), 1 / training.shape[1]))[:, 0]
    weights = np.tile(np.eye(tables[0].shape[1]), (len(tables), 1))
    return SplitCurves.of(layout, tables, shares).by_column(layout.locate(cells), weights)


def test_a_column_has_its_own_table_and_its_shapley_value_in_the_others():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    cells = np.array([x, x + rng.normal(size=300), (x > 0) + rng.integers(0, 2, 300), rng.integers(0, 3, 300)])
    cells[rng.random(cells.shape) < 0.1] = np.nan
    crosses = (
        Conjunctions((0, 1, 2, 3), np.array([[0, UNBOUNDED], [-UNBOUNDED, 1], [0.5, 1.5], [-0.5, 0.5]])),
        Conjunctions((0, 0, 3), np.array([[-1, UNBOUNDED], [-UNBOUNDED, 0.5], [1.5, 2.5]])),
        CategoryPairs((2, 3), np.array([0, 2, KEY_BASE + 1, 2 * KEY_BASE])),
    )
    layout = TableLayout((NUMBER, NUMBER, CATEGORY, CATEGORY), ((0, 1), (1, 2)), crosses)
    entries = rng.normal(size=(layout.starts[-1], 2))
    tables, positions = layout.split(entries), layout.locate(cells)
    found = by_column(layout, tables, cells, cells[:, :12].copy())
    expected = np.zeros(found.shape)
    for t, members in enumerate(layout.members):
        expected[list(set(members))] += layout.read(t, tables[t], positions).mean(axis=1)[:, None] / len(set(members))
    for row in range(12):
        for order in permutations(range(4)):
            mixed, before = cells.copy(), layout.total(entries, positions).mean(axis=1)
            for column in order:
                mixed[column] = cells[column, row]
                after = layout.total(entries, layout.locate(mixed)).mean(axis=1)
                expected[column, :, row] += (after - before) / 24
                before = after
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_a_condition_that_nearly_all_rows_meet_is_hardly_blamed():
    cells = np.random.default_rng(0).normal(size=(2, 2000))
    layout = TableLayout((NUMBER, NUMBER), (), (Conjunctions((0, 1), np.array([[1.5, UNBOUNDED], [-2.5, UNBOUNDED]])),))
    both = np.array([[0], [0], [0], [3.0]])
    tables = [np.zeros((13, 1))] * 2 + [both - 3 * ((cells[0] > 1.5) & (cells[1] > -2.5)).mean()]
    rare, usual = by_column(layout, tables, cells, np.array([[2.0], [0.0]])).ravel()
    assert rare > 2.7
    assert abs(usual) < 0.02
