"""A stated belief about a number for one case: after all its observations, and after each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from leastloss.policy.case import Case, Observation
from leastloss.policy.quantity.stated import StatedBeliefs, StatedNumberModel
from leastloss.theory.quantity.posterior import RULED_OUT
from leastloss.utils import Floats, InputError, Message

_MOST_STEPS, _MOST_SHOWN = 50, 12


@dataclass(frozen=True)
class NumberUpdate:
    """Bayes' rule for one observation, at some `values` of the number: posterior = prior × likelihood / probability."""

    name: str
    value: str
    values: tuple[float, ...]
    """All the number's values if they are few, and else some round ones that span the posterior."""
    prior: tuple[float, ...]
    """The probability of each before the observation, or the density if the number `is_continuous`."""
    likelihood: tuple[float, ...]
    posterior: tuple[float, ...]
    is_continuous: bool
    probability: float
    """The probability or the density of the observation, as `scale` says, given those before it."""
    scale: Literal["probability", "density"]
    maximum: float | None
    """The maximum-likelihood value, by all the observations so far. None if the likelihood keeps rising for ever."""
    mean: float | None
    interval: tuple[float, float]
    """The central 95% of the posterior."""
    action: float | str | None
    """The best action at this point, if there is one."""


@dataclass(frozen=True, eq=False)
class Observed:
    """Some observations of one case, in order, each as a record of `StatedNumberModel`: (n_columns, n_observations)."""

    model: StatedNumberModel
    observations: tuple[Observation, ...]
    cells: Floats

    @classmethod
    def of(cls, model: StatedNumberModel, case: Case) -> "Observed":
        """Return a case's observations. A column that a likelihood reads has one value, or one for each observation."""
        history, names = case.history(), [column.name for column in model.columns]
        observations = tuple(each for each in case.observations if each.column < len(model.likelihoods))
        cells = np.full((len(names), len(observations)), np.nan)
        for j, likelihood in enumerate(model.likelihoods):
            if not (own := [place for place, each in enumerate(observations) if each.column == j]):
                continue
            cells[j, own] = history[j]
            for k in model.inputs_of(likelihood):
                if len(history.get(k, ())) not in (1, len(own)):
                    raise InputError(
                        "missing",
                        "{place} reads {name!r}. Give it once, or once for each {observed!r}, as {name}=VALUE.",
                    ).format(place=likelihood.place, name=names[k], observed=names[j])
                cells[k, own] = history[k]
        return cls(model, observations, cells)

    def first(self, count: int) -> "Observed":
        """Return the first so many observations."""
        return Observed(self.model, self.observations[:count], self.cells[:, :count])

    @cached_property
    def _updated(self) -> tuple[StatedBeliefs, float]:
        return self.model.after(self.cells)

    @property
    def belief(self) -> StatedBeliefs:
        """The posterior, as that of one row."""
        return self._updated[0]

    @property
    def log_probability(self) -> float:
        """The log of the probability of all the observations, or NaN if they are impossible."""
        return self._updated[1]

    def log_likelihood(self, values: Floats) -> Floats:
        """Return the log likelihood of all the observations at each value: (n,)."""
        return self.model.log_likelihood(self.cells)(values, np.zeros(1, int))

    def log_posterior(self, values: Floats) -> Floats:
        """Return the log of the posterior probability or density of each value: (n,)."""
        prior = self.model.prior
        if prior.values is None or prior.logs is None:
            logs = prior.frozen.logpdf(values)
        else:
            logs = prior.logs[np.searchsorted(prior.values, values)]
        return np.asarray(logs + self.log_likelihood(values) - self.log_probability)

    def greatest(self, of: Literal["likelihood", "posterior"]) -> float | None:
        """Return the least value at which the likelihood or the posterior is greatest, or None if it rises for ever."""
        heights, prior = self.log_likelihood if of == "likelihood" else self.log_posterior, self.model.prior
        if prior.values is not None:
            best = int((logs := heights(prior.values)).argmax())
            best = int((logs >= logs[best] - 1e-12 * max(abs(logs[best]), 1)).argmax())
            is_cut = prior.frozen and best in (0, len(logs) - 1) and prior.values[best] not in prior.frozen.support()
            return None if is_cut else float(prior.values[best])
        line = self.model.continuous_prior
        points = np.unique([*line.from_line(np.linspace(-30, 30, 241)), *self.belief.outcomes()[0][:, 0]])
        with np.errstate(all="ignore"):
            logs = np.fmax(heights(points), RULED_OUT)
            for end, bound in zip((0, -1), line.support, strict=True):
                if logs[end] >= logs.max() - 1e-12 * abs(logs.max()):
                    return bound if np.isfinite(bound) else None
            for _ in range(12):
                best = int(logs.argmax())
                # Nodes that two panels share may differ by rounding, so the next but one bounds the peak.
                points = np.linspace(points[max(best - 2, 0)], points[min(best + 2, len(points) - 1)], 41)
                logs = np.fmax(heights(points), RULED_OUT)
            # Heights alone place a smooth peak to half the digits, and a parabola gives the rest.
            peak, reach = points[logs.argmax()], 1e-4 * np.ptp(self.belief.quantiles([0.1, 0.9]))
            left, middle, right = heights(peak + reach * np.array([-1.0, 0, 1]))
            vertex = peak + reach * (left - right) / (2 * (left - 2 * middle + right))
            is_peak = abs(vertex - peak) < reach and heights(np.array([vertex]))[0] >= middle - 1e-14 * abs(middle)
        return float(vertex if is_peak else peak)

    def shown_values(self) -> Floats:
        """Return the values at which to tabulate the belief."""
        listed = self.model.prior.values
        if listed is not None and len(listed) <= _MOST_SHOWN:
            return listed
        low, high = self.belief.quantiles([0.005, 0.995])[:, 0]
        unit = 10.0 ** np.floor(np.log10(max((high - low) / 8, 1e-12 * abs(high), 1e-300)))
        step = next(unit * times for times in (1, 2, 5, 10) if high - low <= 8 * unit * times)
        values = np.array([float(f"{step * k:.13g}") for k in np.arange(np.ceil(low / step), high / step + 1e-9)])
        if listed is not None:
            return np.unique(listed[np.searchsorted(listed, [low, *values, high]).clip(max=len(listed) - 1)])
        least, most = self.model.continuous_prior.support
        return values[(values > least) & (values < most)]


def check_possible(observed: Observed, source: str) -> None:
    """Refuse observations that leave no posterior, and name the first that does so."""
    if not np.isnan(observed.log_probability):
        return
    possible, count = 0, len(observed.observations)
    while count - possible > 1:
        middle = (possible + count) // 2
        possible, count = (possible, middle) if np.isnan(observed.first(middle).log_probability) else (middle, count)
    column, _, text = observed.observations[count - 1]
    raise InputError(
        "impossible",
        "{source}: {name} = {value!r} is impossible at every value that is still possible, or is too far from them to "
        "be worked out. Check the value, the prior, and the likelihood with any other values that it reads.",
    ).format(source=source, name=observed.model.columns[column].name, value=text)


def stages(observed: Observed) -> list[Observed]:
    """Return the case before any observation and after each. Of very many, the last stage takes all the rest."""
    return [*map(observed.first, range(min(len(observed.observations), _MOST_STEPS))), observed]


def update_between(before: Observed, after: Observed, action: float | str | None) -> NumberUpdate:
    """Return the update from one stage to the next, at which this action is best."""
    model, values, added = after.model, after.shown_values(), after.observations[len(before.observations) :]
    logs = Observed(model, added, after.cells[:, len(before.observations) :]).log_likelihood(values)
    with np.errstate(all="ignore"):
        heights = np.exp([before.log_posterior(values), logs, after.log_posterior(values)]).tolist()
        probability = float(np.exp(after.log_probability - before.log_probability))
    (low, high), mean = after.belief.quantiles([0.025, 0.975])[:, 0].tolist(), after.belief.mean().item()
    return NumberUpdate(
        name=model.columns[added[0].column].name if len(added) == 1 else Message("the rest"),
        value=added[0].text if len(added) == 1 else Message("{count:# observation}", count=len(added)),
        values=tuple(values.tolist()),
        prior=tuple(heights[0]),
        likelihood=tuple(heights[1]),
        posterior=tuple(heights[2]),
        is_continuous=model.prior.values is None,
        probability=probability,
        scale="probability" if all(model.likelihoods[each.column].is_discrete for each in added) else "density",
        maximum=after.greatest("likelihood"),
        mean=None if np.isnan(mean) else mean,
        interval=(low, high),
        action=action,
    )
