"""The paired saving over a champion, and the swap set: the cases on which the two policies act differently."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from leastloss.evaluation.bootstrap import Bounds, Interval, PowerSums, WeightedSample
from leastloss.evaluation.measures.rates import CrossTable
from leastloss.evaluation.subsets import Keyed, bounds_in, members, subsample
from leastloss.evaluation.totals import Saving
from leastloss.utils import Additive, Floats, InputError, Ints

MOST_SWAPS = 20
"""The most kinds of swap that are listed."""
LOWER, HIGHER = "lower", "higher"
"""What stands for the two actions where they are numbers."""


class PairedRows(NamedTuple):
    """The rows on which both policies act. One that either parts between actions appears once for each pair."""

    sample: WeightedSample
    names: tuple[str, ...]
    """The names of the actions."""
    actions: Ints
    """The champion's, and then the challenger's: (2, n_rows)."""
    losses: Floats
    """What each of the two lost, by the challenger's amounts: (2, n_rows)."""
    bounds: Bounds
    """On what the challenger might have saved."""
    values: Floats
    """The true state if it is a number, and else 0: (n_rows,)."""
    undecided: float
    """The weight on which only the challenger acts."""

    def swaps(self) -> dict[tuple[str, str], Ints]:
        """Return the indices of the rows of each swap, by the champion's action and the challenger's."""
        (old, new), count = self.actions, len(self.names)
        pairs = members(np.where(old == new, -1, old * count + new))
        return {(self.names[code // count], self.names[code % count]): rows for code, rows in pairs if code >= 0}


@dataclass(frozen=True)
class PairedSums(Additive):
    """The sums over some paired rows from which the comparison follows."""

    saving: PowerSums
    loss: Floats
    """Σ weight × the champion's loss: (n_states,)."""
    counts: Keyed[str, Floats]
    """The weight to which the champion, and then the challenger, gave each action: (2, n_states)."""
    swaps: Keyed[tuple[str, str], tuple[PowerSums, Floats]]
    """For each swap, the sums of the saving and Σ weight × the true number."""
    differing: int
    """The number of rows in which the two differ in their action or their loss."""
    undecided: float

    @classmethod
    def of(cls, paired: PairedRows, is_block: bool) -> Self:
        """Return the sums of some rows, which are the sample unless they are a block."""
        sample, saved, old = paired.sample, paired.losses[0] - paired.losses[1], paired.actions[0]
        parts = {pair: (subsample(sample, rows, is_block), rows) for pair, rows in paired.swaps().items()}
        swaps = {
            pair: (part.power_sums(saved[rows]), part.by_state(paired.values[rows]))
            for pair, (part, rows) in parts.items()
        }
        counts = {
            name: np.array([sample.by_state((each == action) * 1.0) for each in paired.actions])
            for action, name in enumerate(paired.names)
        }
        differing, loss = np.count_nonzero((old != paired.actions[1]) | (saved != 0)), sample.by_state(paired.losses[0])
        return cls(sample.power_sums(saved), loss, Keyed(counts), Keyed(swaps), int(differing), paired.undecided)


@dataclass(frozen=True)
class Swap:
    """The cases that the champion gives one action and the challenger another."""

    champion: str
    challenger: str
    """A chosen number is called "lower" or "higher" than the other policy's."""
    rows: float
    share: float
    """Their share of all cases."""
    rates: dict[str, float]
    """The rate of each state among them."""
    rate_intervals: dict[str, Interval]
    mean_state: float | None
    """Their mean state, if that is a number."""
    saving: float
    """The mean saving on each of them."""
    interval: Interval
    contribution: float
    """Their part in the saving per case overall: `share` × `saving`."""


@dataclass(frozen=True)
class ChampionFigures:
    """How the policy compares with another, the champion. The actions of both are priced by the policy's losses."""

    rows: float
    """How many rows both policies decide. Every figure here is of those."""
    loss: float
    """The champion's mean loss."""
    challenger_loss: float
    saving: Saving
    action_shares: dict[str, float]
    """The share of cases to which the champion gives each action, if they are named."""
    challenger_shares: dict[str, float]
    swapped: float
    """The share of cases on which the two act differently."""
    swaps: tuple[Swap, ...]
    """The largest first."""
    trained_on: int
    """How many rows the whole evaluation leaves out because the champion alone was fitted on them."""
    undecided: float
    """How many rows are left out of the comparison because the champion has no action for them."""
    withheld: tuple[str, ...]
    """The reasons, if there are any, why the saving is not proven whatever its interval."""


def champion_figures(
    sums: PairedSums, shares: Floats, sampled: PairedRows, states: Sequence[str], trained_on: int, doubts: Sequence[str]
) -> ChampionFigures:
    """Return the comparison from its sums and the case shares, (n_states,). The `sampled` rows supply the bounds."""
    if not (total := sums.saving.weights @ shares) > 0 or not len(sampled.values):
        raise InputError("too_little_data", "against: no row has an action under both policies. Give other rows.")
    shares, rows = shares / total, sampled.swaps()
    interval, saved = sums.saving.interval(shares, sampled.sample.stratified, *sampled.bounds), sums.saving.totals
    sizes = {pair: float(each.weights @ shares) for pair, (each, _) in sums.swaps.items()}
    largest = sorted(filter(sizes.get, sizes), key=lambda pair: (-round(sizes[pair], 12), pair))[:MOST_SWAPS]
    is_named = sampled.names != (LOWER, HIGHER)
    return ChampionFigures(
        rows=float(sums.saving.weights.sum()),
        loss=float(sums.loss @ shares),
        challenger_loss=float((sums.loss - saved) @ shares),
        saving=Saving(float(saved @ shares), interval, interval[0] > 0 and not doubts, not sums.differing),
        action_shares={name: float(each[0] @ shares) for name, each in sums.counts.items() if is_named},
        challenger_shares={name: float(each[1] @ shares) for name, each in sums.counts.items() if is_named},
        swapped=sum(sizes.values(), 0.0),
        swaps=tuple(
            _swap(pair, *sums.swaps[pair], shares, bounds_in(sampled.bounds, rows.get(pair)), states)
            for pair in largest
        ),
        trained_on=trained_on,
        undecided=sums.undecided,
        withheld=tuple(doubts),
    )


def _swap(
    pair: tuple[str, str], saved: PowerSums, values: Floats, shares: Floats, bounds: Bounds, states: Sequence[str]
) -> Swap:
    share = float(saved.weights @ shares)
    table, indices = CrossTable(saved, own := shares / share, False), np.arange(len(states))[:, None]
    rates = {state: rate for index, state in enumerate(states) if (rate := table.rate(indices == index))}
    return Swap(
        *pair,
        rows=float(saved.weights.sum()),
        share=share,
        rates={state: each.value for state, each in rates.items()},
        rate_intervals={state: each.interval for state, each in rates.items()},
        mean_state=None if states else float(values @ own),
        saving=float(saved.totals @ own),
        interval=saved.interval(own, False, *bounds),
        contribution=float(saved.totals @ shares),
    )
