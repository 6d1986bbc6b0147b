"""The formats of CAT tools."""
