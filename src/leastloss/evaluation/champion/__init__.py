"""Comparing a policy with the one that it would replace."""
