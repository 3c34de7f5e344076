"""Reading files and data frames, typing their cells, and writing tables."""
