"""Decision theory where the state or the action is a number: beliefs, expected losses, and their least value."""
