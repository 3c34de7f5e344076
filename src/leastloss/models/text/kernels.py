"""The loops over tokens.

A table has an entry only for each token and state that were seen together. Token t owns the entries from
`firsts[t]` to `firsts[t + 1]`, and `states` says whose each is.
"""

import numpy as np

from leastloss.arrays import Floats, Ints
from leastloss.threads import kernel


@kernel
def add_tokens(starts: Ints, tokens: Ints, firsts: Ints, states: Ints, entries: Floats, sums: Floats) -> None:
    """Add each row's entries to `sums`, which is rows by states. A token of -1 has none."""
    for row in range(len(sums)):
        line = sums[row]
        for token in tokens[starts[row] : starts[row + 1]]:
            if token >= 0:
                for entry in range(np.uint64(firsts[token]), np.uint64(firsts[token + 1])):
                    line[np.uint64(states[entry])] += entries[entry]


@kernel
def tally_tokens(starts: Ints, tokens: Ints, firsts: Ints, states: Ints, entries: Floats, amounts: Floats) -> None:
    """The transpose of `add_tokens`: add each row's amounts to the entries that it reads."""
    for row in range(len(amounts)):
        line = amounts[row]
        for token in tokens[starts[row] : starts[row + 1]]:
            if token >= 0:
                for entry in range(np.uint64(firsts[token]), np.uint64(firsts[token + 1])):
                    entries[entry] += line[np.uint64(states[entry])]
