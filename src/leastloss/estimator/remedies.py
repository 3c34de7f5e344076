"""Remedies that suit X and y, in place of those that name a key of the problem file or an option of a command."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from leastloss.utils import InputError, Template
from leastloss.utils.messages import with_templates

REWORDINGS = {
    "Correct or empty the cell, or give the column as": Template(
        'Correct or empty the cell, or give the column the dtype "category".'
    ),
    "State its kind under [columns]": Template(
        "Column {name!r} is a {kind} in some rows and a {other_kind} in others. Give it one dtype, and fit again."
    ),
    'give it as "text" under [columns], or add it to ignore': Template(
        "Column {name!r} has more than {most:,} categories. Join the rare ones, or drop it from X."
    ),
    "If that is not the cause, name {name!r} under [columns]": Template(
        "If that is not the cause, give {name!r} as a number of days."
    ),
    "state any others under [prior]": Template(
        "{count:# row} of {states:list} are copies or blends of others, as oversampling makes, so they are left "
        "out. The rates are those of the remaining rows; give any others as prior."
    ),
    "Under [scores], give it for": Template(
        "The score {name!r} is lower in the state that it is given for than in the others. "
        "In the order of classes_, put it at the state that it rises with."
    ),
    "Say which mark starts the decimals with --decimal": Template("Convert the column to numbers."),
    "Give the order of day, month and year with --dates": Template("Convert the column to dates."),
    "[columns] overrides that": Template(
        "Column {name!r} could hold amounts or codes. By the held-out rows it is read as a {kind}; "
        'a numeric dtype, or "category", settles that.'
    ),
    "Write the column in one unit": Template(
        "cannot surely be put in the unit of the other cells, which {usual}. Write the column in one unit, "
        'or give it the dtype "category" if it holds codes.'
    ),
    "Ignore some, or use the model": Template(
        "There are {count:,} number columns, and a covariance can be of at most {limit}. "
        'Drop some from X, or use the model "scorecard" or "naive".'
    ),
    "Ignore such columns": Template(
        "{name} cannot read the text in {names:list}. "
        "Drop such columns from X, or give a pipeline with a ColumnTransformer for them."
    ),
}
"""A phrase from each template whose remedy has no meaning to an estimator, with the template to use instead."""


def reworded(text: Any) -> Any:
    """Return a message, and those within it, with remedies that a user of the estimator can follow."""
    return with_templates(text, REWORDINGS)


@contextmanager
def rewording_errors() -> Iterator[None]:
    """Reword the remedy of any `InputError` that passes."""
    try:
        yield
    except InputError as error:
        error.message = reworded(error.message)
        error.args = (str(error.message),)
        raise
