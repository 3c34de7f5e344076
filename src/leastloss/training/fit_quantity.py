"""Fitting a model of a number to a dataset, for a problem and for `BayesRegressor` alike."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastloss.datasets.columns import choose_columns
from leastloss.datasets.outline import OWN_DATE, ColumnOptions, Outline, audited, outlined
from leastloss.datasets.sampling import Dataset
from leastloss.models.quantity.model import QuantityModel
from leastloss.models.registry import MODELS, ModelSpec
from leastloss.training.fit_model import BaseTrainer, rests_on_a_sample
from leastloss.utils import Floats, InputError, Message, find

_FEWEST_ROWS, _FEWEST_FOR_PROOF = 2, 5
_TOO_FEW = Message("So few cases do not show how far the state can go, so no saving is proven. Add rows.")
_HEAVIEST = 0.1  # of the weight of all other cases
_STRAY_RANGES = 10  # how far beyond all but two states one must lie, in ranges of the others, to be worth a note


def gives_quantities(spec: ModelSpec) -> bool:
    """Return whether a model can give a belief about a number."""
    return spec.has_tables or spec.reads_scores


def check_gives_quantities(spec: ModelSpec, place: str) -> None:
    """Refuse a model that cannot give a belief about a number, or whose library is absent."""
    names = [name for name, each in MODELS.items() if gives_quantities(each)]
    if spec.is_external or spec.name not in names:
        raise InputError(
            "unsupported", "{place}: {name!r} is a model of classes. For a number, use {names:list}."
        ).format(place=place, name=spec.name, names=names)
    spec.check_installed()


@dataclass(frozen=True, eq=False, kw_only=True)
class QuantityTrainer(BaseTrainer):
    """The trainer of a model of a number. It learns from the dataset's sample."""

    outline: Outline

    @classmethod
    def of(cls, spec: ModelSpec, dataset: Dataset, options: ColumnOptions, is_group_stated: bool = False) -> Self:
        """Return the trainer of this model on a dataset whose rows have values."""
        if dataset.row_count < _FEWEST_ROWS:
            raise InputError(
                "too_little_data", "{source} has only 1 sample of the state, which shows no spread. Add rows."
            ).format(source=dataset.sample.table.source)
        dataset, outline = outlined(dataset, options)
        dataset, clock, table = audited(dataset, outline), outline.clock, dataset.sample.table
        if clock and not spec.reads_scores and (clock.is_stated or clock.name in outline.dates.own):
            # A row's own date is evidence after all: the model takes from it only what holds in a forward test.
            is_ignored = find(clock.name, options.ignored) is not None
            column = options.column(table.find(clock.name) or clock.name, clock.kind)
            given = (*(each for each in outline.given if each.name != column.name), *[column] * (not is_ignored))
            left_out = {name: reason for name, reason in outline.left_out.items() if reason != OWN_DATE}
            outline = outline._replace(given=given, left_out=left_out)
        chosen = choose_columns(dataset, spec, outline)
        dataset = replace(dataset, notes=(*dataset.notes, *_value_notes(dataset)))
        if dataset.cases < _FEWEST_FOR_PROOF:
            dataset = dataset.doubting(_TOO_FEW)
        return cls(spec, True, dataset, chosen, clock, is_group_stated, outline=outline)

    def fit(self) -> QuantityModel:
        """Return the model of the whole sample."""
        return self.fit_on(self.sample.weights)

    def fit_on(self, weights: Floats) -> QuantityModel:
        """Return the model of the sample under these weights, (n_rows,), which are 0 for rows that are held out."""
        from leastloss.models.quantity.fit import fit_quantity

        # A belief's spread is that of held-out residuals. A near twin in another fold would make it far too narrow.
        rows, clock = self.clustered.to_test, self.clock
        names = [column.name for column in rows.columns]
        index = names.index(found) if clock and (found := find(clock.name, names)) else None
        if clock and (index is None or clock.is_stated or clock.kind == "date" or clock.name in self.outline.dates.own):
            rows = replace(rows, times=clock(self.dataset.sample.table))
        else:  # a year, or a number whose kind is stated, is evidence as it stands
            index = None
        weights = weights * self.clustered.discounts
        if not self.dataset.weights_are_counts:  # one case that outweighed all others would show no spread
            others = np.sort(weights)[:-1]
            weights = np.minimum(weights, max(others[-1], _HEAVIEST * others.sum()) or np.inf)
        return fit_quantity(self.spec, rows.weighted(weights), index)

    def left_out(self, model: QuantityModel) -> dict[str, str]:
        """Return the reason why each column gives this model no evidence."""
        unused = (column.name for j, column in enumerate(model.columns) if j not in model.predictors.sources)
        return self.chosen.left_out | dict.fromkeys(
            unused, Message("says when each row arose, and did not help on the latest rows")
        )

    @property
    def sampling_note(self) -> str | None:
        """A note on what rests on a sample, if the rows were too many to hold."""
        sample, rows = len(self.dataset.sample.truth), self.dataset.row_count
        return rests_on_a_sample(sample, rows) if sample < rows else None


def _value_notes(dataset: Dataset) -> Iterator[str]:
    """Yield a note if the state never changes, or if one or two lie too far out for the belief to allow for."""
    assert dataset.sample.values is not None
    values = np.sort(dataset.sample.values)
    if values[0] == values[-1]:
        yield Message(
            "The state is {value:g} in every row, so every belief is certain of that.", value=values[0].item()
        )
    elif len(values) >= 20 and (reach := _STRAY_RANGES * (values[-3] - values[2])):
        for stray in np.unique(values[(values < values[2] - reach) | (values > values[-3] + reach)]):
            yield Message(
                "The state {value!r} lies far beyond all others, and the beliefs make next to no "
                "room for it. If it is no slip, the means understate such rare cases.",
                value=format(stray, "g"),
            )
