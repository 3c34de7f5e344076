"""Models: each turns the cells of a row into evidence for the states."""
