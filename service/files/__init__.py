"""Reads tables from CSV, JSON and Excel files, and writes CSV."""
