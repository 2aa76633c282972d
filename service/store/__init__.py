"""The database engine, the tables, and a module of queries for each table."""
