"""Evaluations into SQL tables, and the queries that read them."""
