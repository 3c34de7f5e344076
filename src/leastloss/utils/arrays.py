"""The array types that the package passes around, and a few operations on them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def take_or_zero(array: NDArray[Any], indices: Ints) -> NDArray[Any]:
    """Return the array's entries at these indices of its first axis, with zeros for an index of -1."""
    return np.concatenate([array, np.zeros((1, *array.shape[1:]), array.dtype)])[indices]


def signed_sum(first: NDArray[Any], second: NDArray[Any], sign: int) -> Floats:
    """Return `first + sign * second` for weights. What rounding leaves of a weight that was taken away is 0."""
    return first + second if sign > 0 else np.where(first - second > 1e-13 * first, first - second, 0.0)


def patterns(flags: Flags) -> Iterator[tuple[Flags, Ints]]:
    """Yield each distinct pattern, (n_columns,), in flags of shape (n_columns, n_rows), with the rows that have it."""
    if flags.shape[1] == 1:
        yield flags[:, 0], np.zeros(1, np.intp)
        return
    order = np.lexsort(np.packbits(flags, axis=0)) if len(flags) else np.arange(flags.shape[1])
    ordered = flags[:, order]
    for rows in np.split(order, 1 + np.flatnonzero((ordered[:, 1:] != ordered[:, :-1]).any(axis=0))):
        if len(rows):
            yield flags[:, rows[0]], rows


def logsumexp(logs: Floats) -> Floats:
    """Return log Σ exp(logs) along the first axis, without overflow."""
    top = logs.max(axis=0)
    return np.asarray(top + np.log(np.exp(logs - top).sum(axis=0)))


def log_softmax(logs: Floats) -> Floats:
    """Return the logs shifted so that their exponentials sum to 1 along the first axis."""
    shifted = logs - logs.max(axis=0)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=0)))
