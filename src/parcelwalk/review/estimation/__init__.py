"""Stratified samples of a result, and the estimates of its accuracy."""
