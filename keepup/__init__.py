"""The command line, settings and the run folder: wiring only."""
