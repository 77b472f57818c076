"""Evidence from a third record, joined to the mismatches."""
