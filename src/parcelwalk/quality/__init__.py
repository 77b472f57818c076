"""Data-quality checks: compute the metrics that `schemas` declares, and evaluate them against their bounds."""
