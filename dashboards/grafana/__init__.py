"""The panels in Grafana."""
