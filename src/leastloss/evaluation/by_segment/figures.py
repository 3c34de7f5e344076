"""What an evaluation says of each segment, and how the segments' shares of an action are compared."""

from dataclasses import dataclass, field, replace

from leastloss.evaluation.bootstrap import Interval
from leastloss.evaluation.measures.rates import Estimate, ratio

FEWEST_ROWS = 30
"""A segment with fewer rows is small, and no other is compared with it."""


@dataclass(frozen=True)
class PromisedRate:
    """How often the model said that something would be so, and how often it was."""

    promised: float
    observed: float
    interval: Interval
    """The 95% interval of `observed`."""


@dataclass(frozen=True)
class ActionRatio:
    """A segment's share of an action, over the share in the segment that gets that action most."""

    ratio: float
    interval: Interval
    reference: str
    """The segment that gets the action most. It is never a small one."""


@dataclass(frozen=True)
class SegmentFigures:
    """The figures of one segment. Means and shares are of its own cases, and `Evaluation` explains most fields."""

    rows: float
    share: float
    """Its share of all cases."""
    is_small: bool
    loss: float
    interval: Interval
    promised: float
    action_shares: dict[str, float]
    mean_choice: float | None
    """The mean number chosen, if the action is a number."""
    calibration: dict[str, PromisedRate]
    """Of each state's rate; or, if the state is a number, of each central range, such as "80%"."""
    error_rates: dict[str, float | None]
    """The share of each state's cases that got an action which suits another state."""
    error_intervals: dict[str, Interval]
    measures: dict[str, float | None]
    measure_intervals: dict[str, Interval]
    action_ratios: dict[str, ActionRatio] = field(default_factory=dict)


def with_ratios(
    segments: dict[str, SegmentFigures], shares: dict[str, dict[str, Estimate]]
) -> dict[str, SegmentFigures]:
    """Return the segments with their `action_ratios`, from their `shares[segment][action]`."""
    large = [label for label, each in segments.items() if not each.is_small]
    ratios: dict[str, dict[str, ActionRatio]] = {label: {} for label in segments}
    for action in shares[large[0]] if large else ():
        best = max(large, key=lambda label: shares[label][action].value)
        for label in segments if shares[best][action].value > 0 else ():
            found = Estimate(1.0, (1.0, 1.0)) if label == best else ratio(shares[label][action], shares[best][action])
            ratios[label][action] = ActionRatio(*found, best)
    return {label: replace(each, action_ratios=ratios[label]) for label, each in segments.items()}
