"""A table in memory, the types of its cells, and the features that a model reads. It opens no file."""

from leastloss.tables.clock import Clock
from leastloss.tables.conventions import Reading
from leastloss.tables.features import Features, Matrix, read_texts
from leastloss.tables.gaps import Gap
from leastloss.tables.parsing.type_inference import Kind
from leastloss.tables.parsing.units import Notation
from leastloss.tables.row import Row
from leastloss.tables.row_notes import (
    CountAndFirst,
    RowNotes,
    blank_note,
    unfamiliar_note,
    unusual_columns,
    usual_range,
    usual_ranges,
)
from leastloss.tables.scale import Scale, as_written, training_range
from leastloss.tables.schema import (
    COUNTS,
    ENOUGH_BLANKS,
    LARGEST_NUMBER,
    PROBABILITIES,
    UNSEEN,
    Column,
    cite,
    numeric_values,
    readable_columns,
    refuse_cells,
    valid_numeric_values,
)
from leastloss.tables.table import Table
from leastloss.tables.tokens import (
    CIPHERTEXT,
    LETTER,
    MOST_CHARACTERS,
    PHRASE,
    STEM,
    FewTexts,
    Texts,
    find_slot,
    hash_table,
    look_up,
    number_tokens,
)
from leastloss.tables.weights import MOST_WEIGHT, case_weights
