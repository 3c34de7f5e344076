"""The evaluation of a policy whose state or action is a number."""
