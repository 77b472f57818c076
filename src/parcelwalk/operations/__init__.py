"""The config, the workspace, releases, monitoring and the demo."""
