"""Formulas: SQL expressions that are parsed into one tree, and worked out exactly."""
