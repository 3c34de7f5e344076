"""A scorecard as one table of points. docs/card.md gives its format."""
