"""Each panel, defined once, for Grafana, the live page and the report."""
