"""Wiring a run to its dashboard, report and metrics."""
