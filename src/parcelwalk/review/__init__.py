"""The worklist: which parcels are mismatches, and their export for field inspection."""
