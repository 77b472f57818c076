"""Synthetic Korean deliveries whose class counts are the paper's."""
