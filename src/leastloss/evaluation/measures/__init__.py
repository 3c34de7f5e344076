"""The measures that credit and medicine expect, and rates with their intervals."""
