"""Benchmarks. Each module runs with `python -m benchmarks.NAME` and prints a Markdown table."""
