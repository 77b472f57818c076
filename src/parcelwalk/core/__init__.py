"""Options, records, progress, formatting and parallelism, which every other package uses."""
