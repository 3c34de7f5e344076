"""The words for the conditions on the branches of a plan's tree."""

import math

import numpy as np

from leastloss.utils import Flags, Floats, Message, either

WHERE_BEST = Message("where that is best")
"""The condition of a branch whose beliefs have no short description."""


def chances_text(state: str, chances: Floats, is_in: Flags) -> str:
    """Return the ranges of a state's chance in which the marked beliefs lie. Both arrays are (n_beliefs,)."""
    order = np.argsort(chances, kind="stable")
    edges = np.concatenate([[-np.inf], (chances[order][1:] + chances[order][:-1]) / 2, [np.inf]])
    changes = np.flatnonzero(np.diff(is_in[order], prepend=False, append=False)).reshape(-1, 2)
    return either(
        range_text(f"P({state})", 100 * low, 100 * high, False, "{:.3g}%") for low, high in edges[changes[:3]]
    )


def range_text(name: str, low: float, high: float, is_count: bool, form: str) -> str:
    """Return a range as an inequality. That of a count includes both its ends."""
    bottom, top = (f"{x:,.0f}" if abs(x) >= 1000 or is_count else form.format(x) for x in (low, high))
    if low == high:
        return f"{name} = {bottom}"
    if math.isinf(low):
        return Message("any {name}", name=name) if math.isinf(high) else f"{name} ≤ {top}"
    if math.isinf(high):
        return f"{name} {'≥' if is_count else '>'} {bottom}"
    return f"{bottom} {'≤' if is_count else '<'} {name} ≤ {top}"
