"""Atomic writers of tables and layers. User-supplied text is never interpreted as a formula."""
