"""An evaluation for each segment of a column."""
