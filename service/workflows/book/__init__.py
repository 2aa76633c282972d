"""The lender's book: its schema, its records and their import."""
