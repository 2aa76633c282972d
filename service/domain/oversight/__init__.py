"""Oversight of decisions: drift, monitored groups, back-tests and comparisons of versions."""
