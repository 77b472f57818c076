"""Workspace monitoring: status, SQL views, dashboard, metrics and alerts. None imports Prefect or blocks a refresh."""
