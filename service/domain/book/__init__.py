"""Historical records: their identity, their import, and the book as arrays."""
