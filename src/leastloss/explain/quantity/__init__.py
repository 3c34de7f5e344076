"""`ask` and `show` where the state or the action is a number."""
