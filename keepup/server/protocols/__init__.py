"""The routes of each kind of client."""
