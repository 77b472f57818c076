"""The release life cycle: change detection, staging, publication, verification, rollback and pruning."""
