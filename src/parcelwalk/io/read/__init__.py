"""Readers of tables, vector layers and rasters that accept the common variations in real files."""
