"""Creditline. The command and the HTTP API are public; this package is not."""

__version__ = "0.1.0"
