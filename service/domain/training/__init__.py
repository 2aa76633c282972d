"""Trains models on a book: options, the holdout, fitting, figures and warnings."""
