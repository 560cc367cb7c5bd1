"""Engines run SQL and store tables, positions and history."""
