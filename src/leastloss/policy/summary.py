"""Summaries are plain records. The `report` package registers how each sort of them reads."""

from functools import singledispatch


@singledispatch
def as_text(summary: object) -> str:
    return repr(summary)


class Summary:
    """A record that prints as its report."""

    def __str__(self) -> str:
        return as_text(self)
