"""Geometric primitives that several stages share."""
