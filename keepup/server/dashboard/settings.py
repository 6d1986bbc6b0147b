"""Settings of the dashboard."""

from typing import Annotated

from pydantic import Field

from trainer.settings import Section


class Dashboard(Section):
    enabled: bool = True
    """Whether `replay` and `demo` serve the live page."""
    port: Annotated[int, Field(ge=0, le=65535)] = 8510
    """The live page's port, on `web.host`. If it is taken, or 0, any free one is used."""
