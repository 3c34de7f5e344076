"""Evidence from the tokens that a text holds."""
