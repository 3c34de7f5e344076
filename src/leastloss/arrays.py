"""The array types that the package passes around, and grouping rows by what they lack."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def patterns(flags: Flags) -> Iterator[tuple[Flags, Ints]]:
    """Each distinct pattern in columns by rows, with the rows that have it."""
    order = np.lexsort(np.packbits(flags, axis=0)) if len(flags) else np.arange(flags.shape[1])
    ordered = flags[:, order]
    for rows in np.split(order, 1 + np.flatnonzero((ordered[:, 1:] != ordered[:, :-1]).any(axis=0))):
        if len(rows):
            yield flags[:, rows[0]], rows
