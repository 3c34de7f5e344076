"""Which test to order next, by stated likelihoods or by a learned model, and that plan played out on rows."""
