"""The job "From a table": state the costs, fit, try other costs, and decide new cases."""
