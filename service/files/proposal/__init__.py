"""Infers a schema proposal from a file, with a reason for the use of each column."""
