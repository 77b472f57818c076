"""Comparisons with other tools. Run them from the checkout: `python -m benchmarks`."""
