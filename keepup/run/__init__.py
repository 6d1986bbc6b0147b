"""A run: its settings, its folder, and the roles that work on it."""
