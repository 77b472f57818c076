"""The single declaration of every table's columns and every check, and the code lists."""
