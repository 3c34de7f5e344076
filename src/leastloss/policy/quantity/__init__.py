"""The path to an action where the state or the action is a number."""
