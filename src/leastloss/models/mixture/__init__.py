"""Normal densities per state: a mixture of them, or just one."""
