"""Meeting a policy's requirements on labelled rows: the prices, the batches, and the figures of each requirement."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from leastloss.datasets.sampling import Dataset
from leastloss.evaluation.row_losses import RowLosses
from leastloss.evaluation.totals import mean_loss
from leastloss.policy.constraints import ROUNDING, row_options, unmet
from leastloss.policy.core import PolicyCore, RequirementFigures
from leastloss.theory.constraints.allocation import allocate, lottery
from leastloss.theory.constraints.options import BatchScale, RowOptions
from leastloss.theory.constraints.pricing import kept_prices
from leastloss.theory.constraints.programme import best_shares
from leastloss.utils import Flags, Floats, Ints, LocalBlocks, Message, progress

_PRECISION, _PRECISION_WITH_TESTS = 1e-6, 2e-3  # of a price; with tests, each try plays the whole plan again
_CAPACITY_MISSED = 0.1  # as a share of the capacity
_DIGITS_OF_AN_ESTIMATE = 3
_MOST_AIMS, _OVERSHOOT = 8, 1.5


@dataclass(frozen=True, eq=False)
class RequiredRows:
    """Labelled rows on which a policy's requirements are to be met.

    Limits, uses and prices are arrays with an entry for each requirement and a last one for review's capacity. A use
    is a mean over all cases, and a limit that does not apply is infinite.
    """

    policy: PolicyCore
    held_out: RowLosses
    """The rows, none of which is parted."""
    cases: float
    """The number of cases in the table that they stand for. It is one batch, unless a total gives the size of one.

    For simulated cases it is NaN, and a total that gives no size is passed over.
    """
    row_weight: float = 1.0
    """The number of cases that a row of that table stands for, on average."""

    @classmethod
    def of(cls, policy: PolicyCore, held_out: RowLosses, dataset: Dataset) -> Self:
        """Return the rows that were held out from a dataset."""
        return cls(policy, held_out.whole or held_out, dataset.cases, dataset.cases / dataset.row_count)

    @cached_property
    def limits(self) -> Floats:
        """The limits that the requirements set on these rows."""
        bounds = np.array([each.bound for each in self.policy.problem.requirements.values()])
        offsets, slopes = self._bounds_by_use
        is_total, capacity = self.is_total[:-1], self.policy.problem.capacity
        limits = np.where(is_total, (bounds - offsets) / slopes, ((bounds - offsets) / slopes).clip(0))
        forced = self.held_out.sample.mean((self.held_out.review_gains == np.inf) * 1.0)  # these always have a place
        return np.append(
            np.where(np.isnan(limits), np.inf, limits), np.inf if capacity is None else max(capacity, forced)
        )

    def priced(self, where: Message) -> RowLosses:
        """Return the losses at the prices that meet every requirement, and refuse ones that cannot be met together."""
        if (found := self.meeting(self.limits)) is not None:
            return found
        names, (offsets, slopes) = list(self.policy.problem.requirements), self._bounds_by_use

        def nearest(priorities: Floats) -> tuple[Floats, Floats]:
            _, excess = self._prices(self.limits, self.stakes(), np.append(priorities, 1))
            return excess[:-1], offsets + slopes * (np.nan_to_num(self.limits) + excess)[:-1]

        if self.is_total.any() and self._batch is None:
            where = Message("{where}, taken as one batch (batch = N gives the size of a usual one)", where=where)
        raise unmet(self.policy, names, nearest, where, _DIGITS_OF_AN_ESTIMATE)

    def meeting(self, limits: Floats, by_state: bool = True) -> RowLosses | None:
        """Return the losses at the prices that keep to these limits, or None if there are none. See `stakes`."""
        problem, held_out = self.policy.problem, self.held_out
        if not problem.requirements and (held_out.source is None or problem.capacity is None):
            return held_out.at_capacity()
        aims, batched = limits, None
        for _ in range(_MOST_AIMS):
            prices, excess = self._prices(aims, self.stakes(by_state), np.ones(len(limits)))
            if (excess > 0).any():
                break
            priced = held_out.at_prices(np.where(self.is_total, 0, prices))
            if not problem.requirements and prices[-1] and priced.review_share < (1 - _CAPACITY_MISSED) * limits[-1]:
                return held_out.at_prices(prices / (1 + _PRECISION_WITH_TESTS) ** 2).at_capacity()  # many cases tie
            # Batches differ in their totals' prices, which moves the shares. So aim further by what they then miss.
            batched = self.in_batches(priced, limits)
            missed = np.append((uses(batched, by_state) - limits * ROUNDING)[:-1], 0).clip(0) * ~self.is_total
            if not missed.any():
                break
            aims = (aims - _OVERSHOOT * missed).clip(0)
        return batched

    def stakes(self, by_state: bool = True) -> Floats:
        """Return what each row would use under a penalised action: (n_limits, n_rows).

        Unless it is `by_state`, a row counts whatever its state.
        """
        return _stakes(self.held_out, by_state)

    def in_batches(self, priced: RowLosses, limits: Floats) -> RowLosses:
        """Return the losses when the rows are dealt into batches, each of which `decide` holds to the totals.

        Rows of unequal weight are split where a limit calls for it, as their weights may tell their states.
        """
        is_total = self.is_total
        if not np.isfinite(limits[is_total]).any():
            return priced
        count, shares, losses = len(priced.rows), priced.sample.shares, priced.losses
        weights = shares * count / shares.sum()
        options = row_options(self.policy, 0, priced.simulated.posterior, priced.choices.actions, losses, weights)
        in_batch = np.append(is_total[:-1], self.policy.problem.capacity is not None)
        floors = np.array([*(each.is_floor for each in self.policy.problem.requirements.values()), False])[in_batch]
        # What a floor leaves for the other actions depends on the amounts in each batch.
        per_case = (limits[in_batch] - floors * self.stakes()[in_batch].sum(axis=1)).clip(max=1e290)
        size = max(self._batch or count, 1)
        order, parts = np.random.default_rng(0).permutation(count), np.zeros(options.losses.shape)
        prices, unmet_share, is_even = np.zeros(len(limits)), 0.0, bool(np.ptp(weights) < 1e-9)
        for rows in progress.steps(Message("Batching"), np.split(order, range(size, len(order), size))):
            batch = options.take(np.sort(rows))
            room = per_case * batch.weights.sum() + floors * (batch.amounts @ batch.weights)
            is_whole = is_even and abs(len(rows) - self._batch_cases) < 0.5
            parts[:, batch.rows], found, is_met = _shares_of_actions(batch, room + 1e-9 * np.abs(room), is_whole)
            unmet_share += (not is_met and (len(rows) == size or size > count)) * len(rows) / count
            prices[in_batch] += found * len(rows) / len(order)
        return replace(priced.given(parts, np.where(is_total, prices, 0)), unmet_share=unmet_share)

    def figures(self, priced: RowLosses) -> dict[str, RequirementFigures]:
        """Return each requirement's price, what it achieves on these rows, and what it costs."""
        figures, stakes, used = {}, _stakes(priced, True), uses(priced)
        prices, loss = priced.losses.prices + priced.batch_prices, mean_loss(priced)
        # The others are held where they are, even on later rows, on which they are met only roughly.
        held = np.where((prices > 0) & ~self.is_total, used, np.maximum(self.limits, used * ~self.is_total))
        for index, (name, requirement) in enumerate(self.policy.problem.requirements.items()):
            if requirement.is_total and np.isinf(self.limits[index]):
                continue
            size = self._batch_cases if requirement.is_total else 1
            achieved = requirement.achieved(float(used[index] * size), float(stakes[index].sum() * size))
            interval = (
                None if requirement.is_total or achieved is None else _interval(priced, index, requirement.is_floor)
            )
            is_idle = not prices[index] and not requirement.is_total
            without = priced if is_idle else self.meeting(np.where(np.arange(len(held)) == index, np.inf, held))
            cost = None if without is None else loss - mean_loss(without)
            figures[name] = RequirementFigures(requirement.written, float(prices[index]), achieved, interval, cost)
        return figures

    def constant_shares(self) -> Floats | None:
        """Return the best lottery over the actions that meets the requirements with no model, or None if none does."""
        held_out, count = self.held_out, len(self.held_out.losses.acting)
        limits = self._as_written
        by_action = [_penalised(held_out)[:-1, held_out.obeying(np.full(len(held_out.rows), a))] for a in range(count)]
        used = np.array([(each * self.stakes()[:-1]).sum(axis=1) for each in by_action]).T
        shares = best_shares(held_out.constant_losses.sum(axis=1, keepdims=True), used[:, :, None], limits)
        return None if shares is None else shares[:, 0].round(9)

    @cached_property
    def is_total(self) -> Flags:
        return np.array([*(each.is_total for each in self.policy.problem.requirements.values()), False])

    @property
    def _batch(self) -> int | None:
        return self.policy.problem.batch

    @property
    def _batch_cases(self) -> float:
        return self._batch * self.row_weight if self._batch else self.cases

    def are_met_by(self, actions: Ints) -> bool:
        """Return whether these actions, (n_rows,), meet the requirements over all the rows together."""
        used = (_penalised(self.held_out)[:, actions] * self.stakes()).sum(axis=1)
        return bool((used[:-1] <= self._as_written + 1e-9 * np.abs(self._as_written)).all())

    @property
    def _as_written(self) -> Floats:
        """The requirements' limits with no allowance for chance: (n_requirements,)."""
        requirements, most = self.policy.problem.requirements.values(), self.stakes()[:-1].sum(axis=1)
        shares = np.array([1 - each.bound if each.is_floor else each.bound for each in requirements])
        return np.where(self.is_total[:-1], self.limits[:-1].clip(max=1e15), shares * most * ROUNDING)

    @cached_property
    def _bounds_by_use(self) -> tuple[Floats, Floats]:
        """The offset and the slope that turn each requirement's use into its bound. NaN where it does not apply.

        Set at the k-th of n cases, a threshold lets k / (n + 1) of new ones by on average. So a share allows for one
        more case, which counts against it.
        """
        lines, (codes, is_one_case) = [], self.held_out.sample.clusters
        sample, size = self.held_out.sample, self._batch_cases
        for each, stake in zip(self.policy.problem.requirements.values(), self.stakes(), strict=False):
            most, sign = float(stake.sum()), -1 if each.is_floor else 1
            if each.is_total:
                lines.append((most * size * each.is_floor, sign * size))
            elif most:  # Kish's count, in which rows of one case count as one
                of_case = np.where(
                    is_one_case[codes], np.bincount(codes, stake)[codes], sample.case_shares[sample.states]
                )
                count = most**2 / float(stake @ of_case)
                lines.append((each.is_floor + sign / (count + 1), sign * count / (count + 1) / most))
            else:
                lines.append((np.nan, np.nan))
        offsets, slopes = np.array(lines, float).reshape(-1, 2).T
        return offsets, slopes

    def _prices(self, limits: Floats, stakes: Floats, priorities: Floats) -> tuple[Floats, Floats]:
        """Return the prices that keep to the limits as far as they can be kept, and the excess over each."""
        held_out, applies = self.held_out, np.isfinite(limits)
        penalised, shares = _penalised(held_out), held_out.sample.shares

        def spread(values: Floats) -> Floats:
            full = np.zeros(len(limits))
            full[applies] = values
            return full

        def outcome(prices: Floats) -> tuple[float, Floats]:
            priced = held_out.at_prices(spread(prices))
            excess = (penalised[:, priced.choices.actions] * stakes).sum(axis=1) - limits - 1e-9 * np.abs(limits)
            return float(shares @ (priced.choices.expected_loss + priced.spent_on_tests)), excess[applies]

        sizes = np.abs(stakes).sum(axis=1) / np.maximum((stakes != 0) @ shares, 1e-300)
        regret = held_out.losses.usual_regret
        precision = _PRECISION if held_out.source is None else _PRECISION_WITH_TESTS
        scales = regret / np.where(sizes > 0, sizes, 1)
        prices, excess = kept_prices(
            outcome, scales[applies], priorities[applies], ~self.is_total[applies], regret, precision
        )
        return spread(prices), spread(excess)


def required_baselines(
    table: RequiredRows, held_out: RowLosses, lottery: Floats | None, baselines: dict[str, Floats]
) -> dict[str, Floats]:
    """Return the baselines as they are if they too must meet the requirements. One that cannot is left out.

    `lottery` is the `constant_shares`. The problem's own baseline stays as it is.
    """
    kept = {name: losses for name, losses in baselines.items() if name in ("constant", "baseline")}
    whole = held_out.whole or held_out
    if lottery is not None:
        by_action = (
            held_out.by_actions(held_out.obeying(np.full(len(held_out.rows), a))) for a in np.flatnonzero(lottery)
        )
        kept["constant"] = np.sum(
            [share * each for share, each in zip(lottery[lottery > 0], by_action, strict=True)], axis=0
        )
    simpler = (
        {"order_nothing": whole.with_tests(False), "order_everything": whole.with_tests(True)}
        if table.policy.problem.tests
        else {}
    )
    if whole.losses.review is not None:
        simpler = {
            "no_review": replace(whole, losses=whole.losses.with_review_closed(len(whole.rows)), source=None)
        } | simpler
    for name, rows in simpler.items():
        required = replace(table, held_out=rows)
        if (priced := required.meeting(required.limits)) is not None:
            kept[name] = priced.by_policy_in_rows_of(held_out)
    return kept


def uses(priced: RowLosses, by_state: bool = True) -> Floats:
    """Return what these rows use of each limit, as `RequiredRows` measures it."""
    return np.asarray((_penalised(priced)[:, priced.choices.actions] * _stakes(priced, by_state)).sum(axis=1))


def _penalised(held_out: RowLosses) -> Flags:
    """Return whether each action uses any of each limit: (n_limits, n_actions)."""
    is_review = np.arange(held_out.losses.shape[0]) == held_out.losses.review_action
    return np.array([*(each.penalised for each in held_out.losses.constraints), is_review])


def _stakes(held_out: RowLosses, by_state: bool) -> Floats:
    states, shares = held_out.sample.states, held_out.sample.shares
    lines = (each.amounts * (each.states[states] if by_state else 1) for each in held_out.losses.constraints)
    return np.array([*(line * shares for line in lines), shares])


def _interval(priced: RowLosses, index: int, is_floor: bool) -> tuple[float, float]:
    """Return the 95% interval of a required share, among the cases that it is of."""
    stake = _stakes(priced, True)[index]
    rows, states = np.flatnonzero(stake), len(priced.sample.case_shares)
    counts = _penalised(priced)[index, priced.choices.actions[rows]] != is_floor
    sample = priced.sample.take(rows, priced.sample.weights[rows])
    ends = np.zeros((states, 1)), (sample.by_state(1.0) > 0)[:, None].astype(float)
    shares = sample.case_shares / stake.sum() * ends[1][:, 0]
    low, high = sample.power_sums(counts * 1.0).interval(shares, False, *ends)
    return max(round(low, 12), 0.0), min(round(high, 12), 1.0)


def _shares_of_actions(batch: RowOptions, limits: Floats, is_whole: bool) -> tuple[Floats, Floats, bool]:
    """Return each row's share of each action, (n_actions, n_rows), the batch's prices, and whether it is in limits."""
    blocks, each = LocalBlocks.of(batch), np.eye(len(batch.losses))
    scale = BatchScale.of(blocks)
    limits = np.minimum(limits, np.abs(batch.amounts) @ batch.weights + 1)
    if is_whole:
        allocation = allocate(blocks, limits, scale)
        return (
            each[:, allocation.actions(batch)],
            allocation.mix.prices,
            allocation.excess is None or not (allocation.excess > 0).any(),
        )
    mix = lottery(blocks, limits, scale)
    parts = [share * each[:, batch.choose(prices)[0]] for prices, share in zip(mix.tried, mix.shares, strict=True)]
    return np.sum(parts, axis=0), mix.prices, mix.is_met
