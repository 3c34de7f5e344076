"""Watching a policy in use, a period at a time: its cases, its outcomes, and alarms that say what to do."""
