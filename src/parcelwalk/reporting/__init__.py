"""The builder of self-contained HTML reports, and their shared style."""
