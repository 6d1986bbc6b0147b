"""Tables and JSON Lines."""
