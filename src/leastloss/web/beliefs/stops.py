"""The round numbers at which a slider stops. Any other number can be typed beside it."""

import math
from collections.abc import Sequence

_RARE = [0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.003, 0.005, 0.007]
CHANCES = [*_RARE, *(percent / 100 for percent in range(1, 100)), *(round(1 - each, 4) for each in reversed(_RARE))]
_DECADE = [*range(10, 20), *range(20, 50, 2), *range(50, 100, 5)]
_MOST_DECADES = 6


def round_numbers(low: float, high: float, count: int, least_step: float = 0) -> list[float]:
    """Return up to about `count` multiples of 1, 2 or 5 times a power of ten, from `low` to `high`."""
    rough = max((high - low) / count, least_step, 1e-12 * max(abs(low), abs(high)), 1e-300)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * (1 - 1e-9))
    return [float(f"{k * step:.13g}") for k in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def sizes(peers: Sequence[float]) -> list[float]:
    """Return positive numbers that rise by about equal ratios, from well below some numbers' sizes to well above."""
    logs = [math.log10(abs(each)) for each in peers if each] or [0.0]
    last = round(max(logs)) + 1
    first = max(round(min(logs)) - 1, last - _MOST_DECADES)
    return [*(float(f"{digits}e{power - 1}") for power in range(first, last) for digits in _DECADE), 10.0**last]


def amounts(peers: Sequence[float]) -> list[float]:
    """Return the stops that some losses or costs share. They go below 0 only if one of those does."""
    positive = sizes([*peers, 4 * max(map(abs, peers), default=0)])
    return [*(-each for each in reversed(positive) if min(peers, default=0) < 0), 0.0, *positive]
