"""The book: historical records, loans and their outcomes."""
