"""Importing this registers the text and the HTML of every summary."""

from leastloss.report import answer, batch, comparison, evaluation, html, overview, template  # noqa: F401
