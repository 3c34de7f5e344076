"""The default model: a table of evidence per column and for a few pairs, all fitted together."""
