"""A numbered version: its stored formats, what changed between two, and its SQL."""
