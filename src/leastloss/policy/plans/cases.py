"""Cases that are partway through a plan: what is known of them, and which tests are still open to them."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from leastloss.policy.core import PolicyBase, PolicyCore, column_index
from leastloss.problem import entries
from leastloss.problem.sections import NO_RESULT
from leastloss.tables import Features, Row, Table
from leastloss.theory.loss_table import LossTable
from leastloss.utils import Flags, Floats, Ints, Message, find, joined, key


class Cases(NamedTuple):
    """Some cases, each with all that its plan depends on."""

    table: Table | Row
    """The cells as they were given, of which only rules read any."""
    features: Features
    posterior: Floats
    """The belief about each case: (n_states, n_rows)."""
    losses: LossTable
    available: Flags
    """Whether each test may be ordered now: (n_tests, n_rows)."""
    failed: Flags
    """Whether each test has been done without giving all its results, and so never may: (n_tests, n_rows)."""

    @classmethod
    def of(
        cls,
        policy: PolicyCore,
        table: Table | Row,
        features: Features,
        posterior: Floats,
        losses: LossTable,
        failed: Flags,
    ) -> "Cases":
        """Return the cases, given the tests that are said to have `failed`.

        A test that is done once is over when all its columns are known. It is over too, with the rest of them lost,
        when one is known that no other test reveals.
        """
        is_known, columns = ~np.isnan(features.cells), panels(policy)
        sources, failed = Counter(column for panel in columns for column in panel), failed.copy()
        available = ~failed if losses.permissions is None else ~failed & losses.permissions.tests
        for index, (test, panel) in enumerate(zip(policy.problem.tests.values(), columns, strict=True)):
            if test.once:
                is_complete = is_known[panel].all(axis=0)
                failed[index] |= ~is_complete & is_known[[each for each in panel if sources[each] == 1]].any(axis=0)
                available[index] &= ~(is_complete | failed[index])
        return cls(table, features, posterior, losses, available, failed)

    def take(self, rows: Ints) -> "Cases":
        """Return some of the cases."""
        table, features, losses = self.table.take(rows), self.features.take(rows), self.losses.take(rows)
        return Cases(
            table, features, self.posterior.take(rows, 1), losses, self.available[:, rows], self.failed[:, rows]
        )


def panels(policy: PolicyCore) -> list[list[int]]:
    """Return the indices of the columns that each test reveals."""
    return [[column_index(policy, name) for name in test.reveals] for test in policy.problem.tests.values()]


def failed_tests(policy: PolicyCore, table: Table) -> Flags:
    """Return which tests each row's `no_result` cell names, (n_tests, n_rows), and refuse any other name."""
    if not policy.problem.tests or not table.find(NO_RESULT):
        return np.zeros((len(policy.problem.tests), len(table)), bool)
    codes, labels = table.categories(NO_RESULT)
    by_label = np.zeros((len(policy.problem.tests), len(labels) + 1), bool)
    for code in np.unique(codes[codes >= 0]).tolist():
        by_label[:, code] = named_tests(
            policy, [labels[code]], joined([table.place(int((codes == code).argmax())), NO_RESULT], ", ")
        )
    return by_label[:, codes]


def named_tests(policy: PolicyBase, cells: Iterable[str], place: str) -> Flags:
    """Return which tests these cells name, (n_tests,), and refuse any other name.

    Commas or semicolons part the names. That of a column stands for the first test that reveals it.
    """
    tests = policy.problem.tests
    names = [name for cell in cells for name in ([cell] if find(cell, tests) else re.split("[,;]", cell)) if key(name)]
    revealing = {key(column): name for name, test in reversed(tests.items()) for column in test.reveals}
    names = [name if find(name, tests) else revealing.get(key(name), name) for name in names]
    entries.check_among(names, tests, place, Message("a test"))
    return np.array([find(test, names) is not None for test in tests], bool)
