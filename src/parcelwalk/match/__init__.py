"""The `match` pipeline: its stages, the function that runs them in order, and its result."""
