"""Readers, writers, atomic replacement and DuckDB connections."""
