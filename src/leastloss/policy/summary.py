"""Summaries are plain records. The `report` package registers how each sort of them reads."""

from functools import singledispatch


@singledispatch
def as_text(summary: object) -> str:
    return repr(summary)


@singledispatch
def as_html(summary: object) -> str | None:
    """None leaves a notebook to show text."""
    return None


class Summary:
    """A record that prints as its report."""

    def __str__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str | None:
        return as_html(self)
