"""A model of a number whose prior and likelihoods the user states. It needs no rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from leastloss.formulas.expression import Expression, PartialEvaluator, as_expression
from leastloss.formulas.formula import Formula
from leastloss.jit.threads import slices
from leastloss.problem.losses import Amount
from leastloss.problem.stated_number import NumberLikelihood, NumberPrior
from leastloss.tables import Column, Features, Kind, Row, Texts
from leastloss.theory.belief import log
from leastloss.theory.quantity.beliefs import DiscreteBeliefs
from leastloss.theory.quantity.density import DensityBeliefs
from leastloss.theory.quantity.posterior import RULED_OUT, LogLikelihood, posterior_densities
from leastloss.theory.quantity.quadrature import logistic_levels
from leastloss.theory.quantity.real_line import UnboundedPrior
from leastloss.utils import Flags, Floats, InputError, Ints, key

StatedBeliefs = DiscreteBeliefs | DensityBeliefs
_FLOATS_AT_ONCE = 500_000
_MOST_HINTS = 4


@dataclass(frozen=True, eq=False)
class StatedNumberModel:
    """A prior, and observations that are independent given the number.

    `columns` has one for each likelihood, and then those that only their parameters read. Wherever `cells` are passed,
    they are (n_columns, n_records), with NaN for what is not observed.
    """

    prior: NumberPrior
    likelihoods: tuple[NumberLikelihood, ...]
    columns: tuple[Column, ...]
    name: str = "stated"

    def belief(self, features: Features) -> StatedBeliefs:
        """Return each row's posterior. Rows that are alike are worked out once."""
        _, firsts, places = np.unique(
            np.nan_to_num(features.cells, nan=np.inf), return_index=True, return_inverse=True, axis=1
        )
        cells = features.cells[:, firsts] if len(self.columns) else np.empty((0, 1))
        records = _Records.of(self, cells)
        beliefs, _ = self._posterior(
            lambda values, rows: records.take(rows).logs(values),
            cells[: len(self.likelihoods)],
            self._are_valid(records),
        )
        return beliefs.take(places.ravel() if len(self.columns) else np.zeros(len(features), int))

    def after(self, cells: Floats) -> tuple[StatedBeliefs, float]:
        """Return the one posterior after all these records, and the log of their probability or NaN."""
        observed = cells[: len(self.likelihoods)]
        hints = np.unique(observed[np.isfinite(observed)])
        is_valid = np.array([self._are_valid(_Records.of(self, cells)).all()])
        hints = hints[:: len(hints) // _MOST_HINTS + 1, None]
        beliefs, logs = self._posterior(self.log_likelihood(cells), hints, is_valid)
        return beliefs, float(logs[0])

    def log_likelihood(self, cells: Floats) -> LogLikelihood:
        """Return the log likelihood of all these records together."""
        distinct, counts = np.unique(np.nan_to_num(cells, nan=np.inf), return_counts=True, axis=1)
        records = _Records.of(self, np.where(np.isinf(distinct), np.nan, distinct))

        def total(values: Floats, _: Ints) -> Floats:
            flat, size = values.reshape(-1, 1), max(_FLOATS_AT_ONCE // max(len(counts), 1), 1)
            sums = [(records.logs(flat[part]) * counts).sum(axis=1) for part in slices(len(flat), size)]
            return np.concatenate(sums).reshape(values.shape)

        return total

    def terms(self, features: Features) -> dict[tuple[int, ...], Floats]:
        """Return how far each observation moves the mean, from where the others alone would leave it: (n_rows,)."""
        means, each = self.belief(features).mean(), np.arange(len(self.columns))
        return {(j,): means - self.belief(features.only(each != j)).mean() for j in range(len(self.likelihoods))}

    def inputs_of(self, likelihood: NumberLikelihood) -> list[int]:
        """Return the indices of the columns that a likelihood's parameters read."""
        read = {key(name) for formula in likelihood.formulas for name in formula.columns}
        return [j for j, column in enumerate(self.columns) if key(column.name) in read]

    def reads_weekday(self, column: int) -> bool:
        return False

    def unseen_is_evidence(self, column: int) -> bool:
        return False

    def unfamiliar(self, text: int, texts: Texts) -> Flags:
        return np.zeros(len(texts.strings), bool)

    def check(self) -> None:
        """Refuse a likelihood that is no distribution at some value which the prior allows."""
        for likelihood, amounts in zip(
            self.likelihoods, _Records.of(self, np.ones((len(self.columns), 1))).amounts, strict=False
        ):
            is_valid = _is_distribution(likelihood, amounts, self._usual_values)[:, 0]
            if not is_valid.all() and not any(formula.columns for formula in likelihood.formulas):
                raise InputError(
                    "bad_value",
                    "{place} is no distribution where {name} is {value:g}, which the prior allows. Probabilities must "
                    "lie from 0 to 1 and sum to 1, a spread must be above 0, and n whole. Correct it, or the prior.",
                ).format(place=likelihood.place, name=self.prior.name, value=self._usual_values[~is_valid][0, 0])

    @cached_property
    def continuous_prior(self) -> UnboundedPrior:
        return UnboundedPrior(self.prior.frozen)

    @cached_property
    def _usual_values(self) -> Floats:
        """Values that span all but the far tails of the prior: (n, 1)."""
        if self.prior.values is None or self.prior.logs is None:
            line = self.continuous_prior
            return line.from_line(line.to_line(self.prior.frozen.ppf(logistic_levels(14, 21))).clip(-30, 30))[:, None]
        return self.prior.values[self.prior.logs > (-np.inf if self.prior.frozen is None else -20), None]

    def _are_valid(self, records: "_Records") -> Flags:
        """Return which records give each likelihood that is observed in them valid parameters: (n_records,)."""
        is_valid = np.ones(records.cells.shape[1], bool)
        for likelihood, cells, amounts in zip(self.likelihoods, records.cells, records.amounts, strict=False):
            if any(formula.columns for formula in likelihood.formulas):
                is_valid &= np.isnan(cells) | _is_distribution(likelihood, amounts, self._usual_values).all(axis=0)
        return is_valid

    def _posterior(self, likelihood: LogLikelihood, hints: Floats, is_valid: Flags) -> tuple[StatedBeliefs, Floats]:
        """Return the posterior of each row, and the log of the probability of its observations: (n_rows,)."""

        def checked(values: Floats, rows: Ints) -> Floats:
            return np.where(is_valid[rows], likelihood(values, rows), RULED_OUT)

        values, rows = self.prior.values, np.arange(len(is_valid))
        if values is None or self.prior.logs is None:
            return posterior_densities(self.continuous_prior, checked, hints)
        logs = np.fmax(self.prior.logs[:, None], RULED_OUT) + checked(np.tile(values[:, None], len(rows)), rows)
        totals = np.cumsum(heights := np.exp(logs - (peaks := logs.max(axis=0))), axis=0)[-1]
        # A family's values are listed only so far, and the posterior must have faded by then.
        is_cut = np.not_equal(self.prior.frozen.support(), values[[0, -1]]) if self.prior.frozen else np.zeros(2)
        totals[(peaks < RULED_OUT / 2) | (is_cut @ heights[[0, -1]] > 1e-12)] = np.nan
        return DiscreteBeliefs(values, heights / totals), peaks + np.log(totals)


@dataclass(frozen=True, eq=False)
class _Records:
    """Some records' observations, and the parameters of each likelihood in them as functions of the number."""

    likelihoods: tuple[NumberLikelihood, ...]
    cells: Floats
    amounts: list[dict[str, Expression]]

    @classmethod
    def of(cls, model: StatedNumberModel, cells: Floats) -> Self:
        inputs = {key(column.name): line for column, line in zip(model.columns, cells, strict=True)}

        def expression(amount: Amount) -> Expression:
            return _CellEvaluator(amount, inputs).expression() if isinstance(amount, Formula) else as_expression(amount)

        amounts = [{name: expression(amount) for name, amount in each.amounts.items()} for each in model.likelihoods]
        return cls(model.likelihoods, cells, amounts)

    def take(self, rows: Ints) -> Self:
        amounts = [{name: amount.take(rows) for name, amount in each.items()} for each in self.amounts]
        return type(self)(self.likelihoods, self.cells[:, rows], amounts)

    def logs(self, values: Floats) -> Floats:
        """Return each record's log likelihood, (n, n_records), at values of the number: (n, n_records or 1)."""
        total = np.zeros((len(values), self.cells.shape[1]))
        for likelihood, cells, amounts in zip(self.likelihoods, self.cells, self.amounts, strict=False):
            if np.isnan(cells).all():
                continue
            with np.errstate(all="ignore"):
                given = {name: amount(values, values) for name, amount in amounts.items()}
                if (family := likelihood.family) is None:
                    logs = log(np.select([cells == code for code in range(len(given))], list(given.values()), np.nan))
                else:
                    logs = (family.logpmf if likelihood.is_discrete else family.logpdf)(cells, **given)
            total += np.where(np.isnan(cells), 0, np.where(np.isfinite(logs), np.maximum(logs, RULED_OUT), RULED_OUT))
        return total


class _CellEvaluator(PartialEvaluator):
    """The evaluator of a formula whose columns are numbers that have been read already, by the keys of their names."""

    def __init__(self, formula: Formula, cells: Mapping[str, Floats]) -> None:
        super().__init__(formula, Row({}), dict.fromkeys(cells, "number"))
        self._cells = cells

    def _numbers(self, name: str, kind: Kind, is_flag: bool) -> Floats:
        return self._cells[key(name)]


def _is_distribution(likelihood: NumberLikelihood, amounts: dict[str, Expression], values: Floats) -> Flags:
    """Return whether a likelihood's parameters are valid at each value, (n, 1), in each record: (n, n_records or 1)."""
    with np.errstate(all="ignore"):
        *given, _ = np.broadcast_arrays(*(amount(values, values) for amount in amounts.values()), values)
        if likelihood.family is None:
            return np.asarray((np.min(given, axis=0) > -1e-12) & (np.abs(np.sum(given, axis=0) - 1) < 1e-6))
        return np.asarray(~np.isnan(likelihood.family.support(**dict(zip(amounts, given, strict=True)))[0]))
