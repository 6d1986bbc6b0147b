"""Settings of the dashboard."""

from trainer.settings import Section


class Dashboard(Section):
    enabled: bool = True
    """Whether `replay` and `demo` serve the live page."""
