"""The sizes past which a problem is refused, and how many rows are worked on at once."""

from typing import NamedTuple

import numpy as np

from leastloss.utils import Floats, InputError, Message

LARGEST_PROBLEM = 20_000_000
"""The greatest size of a problem file, in bytes."""
MOST_STATES = 1000
LARGEST_AMOUNT = 1e75
"""The greatest size of a likelihood's parameter, or of a loss that is averaged. Their powers must stay finite."""
LARGEST_BATCH = 1e15
FLOATS_AT_ONCE = 25_000_000
"""The most numbers to hold in the posteriors, or in the losses, of the rows in hand."""


class CountLimit(NamedTuple):
    """The most that a problem may have of something, with its plural noun and the remedy for having more."""

    most: int
    what: Message
    remedy: Message

    def check(self, count: int, place: str) -> None:
        """Refuse a count that is over the limit."""
        if count > self.most:
            raise InputError("over_limit", "{place} has {count:,} {what}, and the limit is {most:,}. {remedy}").format(
                place=place, count=count, what=self.what, most=self.most, remedy=self.remedy
            )


STATES = CountLimit(MOST_STATES, Message("states"), Message("Join those that call for the same action."))
ACTIONS = CountLimit(1000, Message("actions"), Message("Join those that cost much the same."))
TESTS = CountLimit(1000, Message("tests"), Message("Join those that are ordered together."))
RULES = CountLimit(200, Message("rules"), Message("Join those that do the same, with OR."))
REQUIREMENTS = CountLimit(20, Message("requirements"), Message("Leave out those that the others imply."))
CODES = CountLimit(30, Message("codes"), Message("Read the column as a category, under [columns]."))
OUTCOMES = CountLimit(10_000, Message("outcomes"), Message("Join the rare ones, or state a family."))
VALUES = CountLimit(200_000, Message("values"), Message("State a continuous family."))
LIKELIHOODS = CountLimit(20_000, Message("likelihoods × states"), Message("Leave out those that tell least."))
JOINT_COLUMNS = CountLimit(500, Message("columns"), Message("State independent groups apart."))
FORMULAS = CountLimit(10_000, Message("formulas"), Message("Write plain numbers without quotes, or join some actions."))
_USE_NUMBERS = Message("Give numbers in place of the formulas, or join some actions or states.")
ROW_LOSSES = CountLimit(FORMULAS.most, Message("actions × states"), _USE_NUMBERS)
"""The limit on a table of losses that has any formula, as each row then has a table of its own."""


def check_losses(losses: Floats, place: str) -> None:
    """Refuse losses too large for a risk or an interval to be worked out. One that has no value is passed over."""
    if (largest := np.abs(losses).max(where=np.isfinite(losses), initial=0)) > LARGEST_AMOUNT:
        raise InputError(
            "over_limit",
            "{place} comes to {largest:g}, and the limit on an amount that is averaged is {limit:g}. "
            "Correct the amount, or the cell that a formula takes it from.",
        ).format(place=place, largest=largest, limit=LARGEST_AMOUNT)
