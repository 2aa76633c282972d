"""The engine, the tables, and one module of queries for each."""
