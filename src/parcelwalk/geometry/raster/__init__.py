"""Categorical rasters: decoding, grid alignment and output."""
