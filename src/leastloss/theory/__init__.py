"""Bayesian decision theory itself: beliefs, losses and the choice between actions. No I/O."""
