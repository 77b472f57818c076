"""Field sheets: the files that an inspector fills in, and their parsing when they are returned."""
