"""Summaries as text and JSON. The figures are worked out elsewhere."""
