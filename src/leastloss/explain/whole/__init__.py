"""Every number of a learned model, in its columns' own names and units: enough to work out each posterior."""
