"""A policy behind a service: over HTTP, and by the spamd protocol."""
