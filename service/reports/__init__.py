"""Figures as people read them: tables and charts, for the terminal, console and model card."""
