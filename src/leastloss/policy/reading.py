"""Reading the user's rows for a policy, whose own names help to find the header and to catch misspellings."""

from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from functools import partial

from leastloss.io.read import read_table
from leastloss.io.stream import Stream
from leastloss.policy.core import PolicyBase
from leastloss.policy.mail import policy_reading
from leastloss.tables import Gap, Notation, Reading, Table
from leastloss.utils import InputError, key


def read_rows(policy: PolicyBase, data: object, reading: Reading) -> Table:
    """Return the data as one table that is ready to be decided."""
    table = read_table(data, policy.input_names, policy_reading(policy, reading), policy.problem.state)
    _check_names(policy, table)
    return preparation(policy)(table)


def stream_rows(policy: PolicyBase, data: object, reading: Reading) -> Stream:
    """Return the data as blocks that are ready to be decided, and whose losses fit in memory."""
    stream = Stream.of(data, policy.input_names, policy_reading(policy, reading), policy.problem.state)
    _check_names(policy, stream.head)
    return stream.map(preparation(policy)).split(policy.rows_at_once)


def preparation(policy: PolicyBase) -> Callable[[Table], Table]:
    """Return a function that readies a table for the policy. It holds no model, so it is cheap to pickle."""
    return partial(_prepared, policy.decimal_comma, policy.problem.tested, policy.gaps, policy.input_notations)


def _prepared(
    decimal_comma: bool, tested: Sequence[str], gaps: Sequence[Gap], notations: Mapping[str, Notation], table: Table
) -> Table:
    """Return the table with its numbers read as in training, blank columns for absent test results, and its gaps."""
    flagged = table.with_ambiguous_decimals() if decimal_comma else table
    return flagged.with_notations(notations).with_blanks(tested).with_gaps(gaps)


def _check_names(policy: PolicyBase, table: Table) -> None:
    """Refuse a column that is named like an amount of the problem, and a near miss of a test's column.

    A test's column may be absent, so a misspelt one would pass for no result yet.
    """
    if policy.problem.is_stated:
        policy.problem.check_amounts_unlike(table.names)
    if not (absent := [name for name in policy.problem.tested if not table.find(name)]):
        return
    known = {key(name) for name in (*policy.input_names, *policy.problem.ignore, *policy.left_out)}
    unknown = [name for name in table.names if key(name) not in known]
    for name in absent:
        if near := get_close_matches(name, unknown, n=1, cutoff=0.8):
            raise InputError(
                "ambiguous",
                "{source} has no column {name!r}, but has {near!r}. If that is the test's result, rename it. "
                "If not, add an empty column {name!r}.",
            ).format(source=table.source, name=name, near=near[0])
