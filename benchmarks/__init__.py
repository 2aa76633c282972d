"""Benchmarks of Creditline and other tools. docs/benchmarks.md says how to run them."""
