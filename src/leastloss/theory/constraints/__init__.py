"""Bounds on what happens over many cases, which are met by adding prices to the losses."""
