"""Reads tables from CSV, Parquet, JSON and Excel files, and writes them as CSV or Parquet."""
