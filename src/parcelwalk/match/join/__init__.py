"""Pair the ingested rows by parcel id, or within a single input."""
