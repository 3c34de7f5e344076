"""A learned belief about a state that is a number. `fit.py` makes a `QuantityModel`, which gives `QuantityBeliefs`."""
