"""A first look at a table, from which a problem file can be drafted."""

from dataclasses import dataclass, replace

from leastloss.datasets.columns import choose_columns
from leastloss.datasets.labelled import outcomes
from leastloss.datasets.outline import LOOKS_LIKE_AN_ID, OWN_DATE, ColumnOptions, outlined
from leastloss.datasets.quantities import read_quantities
from leastloss.datasets.sampling import read_dataset
from leastloss.io.stream import Stream
from leastloss.models.registry import DEFAULT
from leastloss.problem.spec import ProblemSpec
from leastloss.tables import Kind, Reading
from leastloss.utils import Floats

_MOST_CLASSES = 20  # that are written as numbers


@dataclass(frozen=True)
class DataProfile:
    """What a table shows of its states and columns, before there is a problem."""

    source: str
    rows: int
    state: str
    """The column of true states."""
    rates: dict[str, float]
    """The rate of each state. There are none if the state is a number."""
    kinds: dict[str, Kind]
    """The kind of each column that can be evidence."""
    id: str | None
    """The first column that looks like an id."""
    left_out: dict[str, str]
    """The reason why each of the remaining columns gives no evidence."""
    notes: tuple[str, ...]
    values: Floats | None = None
    """If the state is a number, its values in a sample of the rows: (n_rows,)."""
    may_be_number: bool = False
    """Whether the states are taken for classes only because they are few."""


def profile_data(data: object, state: str, reading: Reading, is_number: bool | None = None) -> DataProfile:
    """Return the profile of labelled rows whose true states are in the column `state`.

    Unless it is said whether that `is_number`, it is one if it holds numbers, with many different values.
    """
    problem, stream = ProblemSpec(state, source="--state"), Stream.of(data, [state], reading, state)
    stream.head.categories(state)  # refuses an absent column in the table's words, as there is no problem file yet
    values = len(outcomes(stream.head, state, ()).labels)
    may_be_number = is_number is None and values > 2 and stream.head.kind(state) == "number"
    is_number = is_number or (may_be_number and values > _MOST_CLASSES)
    dataset = (read_quantities if is_number else read_dataset)(problem, stream, reading, DEFAULT)
    table = dataset.sample.table
    state = table.find(state) or state
    names = [name for name in table.names if name not in (state, table.id)]
    sample, outline = outlined(replace(dataset, all_rows=dataset.sample), ColumnOptions(names))
    left_out = choose_columns(sample, DEFAULT, outline).left_out
    if is_number and outline.clock:  # the model of a number takes its weekday, season and level from that date
        left_out = {
            name: reason for name, reason in left_out.items() if name != outline.clock.name or reason != OWN_DATE
        }
    rates = zip(dataset.sample.states, (dataset.counts / dataset.row_count).tolist(), strict=True)
    id_column = next((name for name in names if left_out.get(name) == LOOKS_LIKE_AN_ID), None)
    return DataProfile(
        source=table.source,
        rows=dataset.row_count,
        state=state,
        rates={} if is_number else dict(rates),
        kinds={column.name: column.kind for column in outline.given if column.name not in left_out},
        id=id_column,
        left_out={name: reason for name, reason in left_out.items() if name != id_column},
        notes=(*dataset.reading_notes, *dataset.notes),
        values=dataset.sample.values,
        may_be_number=may_be_number and not is_number,
    )
