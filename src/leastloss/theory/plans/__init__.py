"""Plans of several tests: which to do after each result, and when to stop."""
