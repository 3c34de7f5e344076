"""Labelled rows whose state is a number.

Each row keeps its exact value. All that works on classes, such as stratifying, finding ids and joining the rows of one
case, sees it as one of a few bands of about equal weight.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastloss.datasets.amounts import check_units, notations
from leastloss.datasets.labelled import LabelledRows, Labeller, unlabelled_note, weight_scale
from leastloss.datasets.sampling import Dataset, absent_role_notes, open_stream, sample_size, sampled_dataset
from leastloss.io.stream import Block, Stream
from leastloss.models.quantity.transform import weighted_quantiles
from leastloss.models.registry import ModelSpec
from leastloss.problem.spec import ProblemSpec
from leastloss.tables import CountAndFirst, Notation, Reading, Table, case_weights, valid_numeric_values
from leastloss.utils import Flags, Floats, InputError, Message, key

_BANDS = 10
_ONE_BAND = ("any value",)


@dataclass(frozen=True, kw_only=True)
class QuantityLabeller(Labeller):
    """A function that turns any block of a table into rows with their values, all in one band."""

    notation: Notation
    """How the state is written. It is fixed, so that every block is read in one unit."""

    def every_row(self, table: Table) -> LabelledRows:
        values, weights = self._values(table), case_weights(self.weight, table)
        truth = np.where((weights > 0) & ~np.isnan(values), 0, -1)
        return LabelledRows(table, self.states, truth, weights * self.scale, self.group, values)

    def is_blank(self, table: Table) -> Flags:
        return np.isnan(self._values(table))

    def _values(self, table: Table) -> Floats:
        remedy = Message(
            "The state must be a number. Correct or empty the cell. If it is a class, write a loss for each."
        )
        table = table.with_notations({**table.notations, key(self.column): self.notation})
        return valid_numeric_values(table, self.column, "number", remedy)


def read_quantities(problem: ProblemSpec, data: object, reading: Reading, spec: ModelSpec) -> Dataset:
    """Return the rows to fit this model of a number on. Any number of rows is read in bounded memory."""
    stream, kinds = open_stream(problem, data, reading, spec)
    return draw_quantities(problem, stream, sample_size(stream.head, kinds, None, stream.is_whole))


def draw_quantities(problem: ProblemSpec, stream: Stream, limit: float, notation: Notation | None = None) -> Dataset:
    """Return the stream's rows that have a state, with a sample of about `limit` if there are more.

    The state is read in the given `notation`, as later rows must be; or else in that of the first rows.
    """
    head, column = stream.head, problem.state or problem.number or ""
    group = problem.group if problem.group and head.find(problem.group) else None
    if notation is None:
        check_units(head, [column])
        notation = notations(head, [column]).get(key(column), Notation())
    labeller = QuantityLabeller(column, _ONE_BAND, problem.weight, 1.0, group, notation=notation)
    rows, weight, blanks, reading_notes = stream.blocks.map_reduce(partial(_totals, labeller))
    if not rows:
        raise InputError(
            "too_little_data", "{source} has no row with a state in column {column!r}. Add such rows."
        ).format(source=head.source, column=column)
    labeller = replace(labeller, scale=weight_scale(rows, weight))
    counts = np.array([weight * labeller.scale])
    dataset = sampled_dataset(stream, labeller, np.array([rows]), counts, blanks.count, limit)
    left_out = [unlabelled_note(blanks)] if blanks.count else []
    notes = (*absent_role_notes(problem, head), *left_out, *dataset.notes)
    return banded(replace(dataset, notes=notes, reading_notes=tuple(dict.fromkeys(reading_notes)), notation=notation))


def quantities_in_memory(table: Table, values: Floats, weights: Floats) -> Dataset:
    """Return the dataset of a table's rows, which have these values and weights above 0: (n_rows,) each."""
    rows = LabelledRows(table, _ONE_BAND, np.zeros(len(values), np.intp), weights, values=values)
    return banded(Dataset.from_memory(rows, sample_size(table, dict.fromkeys(table.names), None, True)))


def banded(dataset: Dataset) -> Dataset:
    """Return a dataset of one band with its rows in bands that each hold some of the sample. Equal values share one."""
    sample = dataset.sample
    assert sample.values is not None
    edges = np.unique(weighted_quantiles(sample.values, sample.weights, np.arange(1, _BANDS) / _BANDS))
    dataset = dataset.map(partial(_in_bands, edges[edges < sample.values.max()]))
    return replace(dataset, counts=dataset.sample.counts * (dataset.counts.sum() / sample.weights.sum()))


def _in_bands(edges: Floats, rows: LabelledRows) -> LabelledRows:
    """Return the rows with their bands as their states. A band reaches up to its edge, (n_bands - 1,), inclusive."""
    assert rows.values is not None
    states = tuple(f"band {index + 1:02}" for index in range(len(edges) + 1))
    return replace(rows, states=states, truth=np.searchsorted(edges, rows.values))


def _totals(labeller: Labeller, block: Block) -> tuple[int, float, CountAndFirst, list[str]]:
    """Return a block's number and weight of labelled rows, its rows without a state, and its notes on reading."""
    rows, is_blank = labeller.every_row(block.table), labeller.is_blank(block.table)
    blanks = CountAndFirst.of(block.table, int(is_blank.sum()), int(is_blank.argmax()) if len(is_blank) else 0)
    return int((rows.truth >= 0).sum()), float(rows.weights[rows.truth >= 0].sum()), blanks, list(block.table.notes)
