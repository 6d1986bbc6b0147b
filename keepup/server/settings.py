"""Settings of the HTTP server."""

from typing import Annotated

from pydantic import Field, SecretStr

from trainer.settings import Section


class Web(Section):
    host: str = "127.0.0.1"
    """The address to listen on. Any but loopback needs a token."""
    token: Annotated[SecretStr, Field(min_length=1)] | None = None
    """Asked of every request. It is never stored."""
    quiet: Annotated[float, Field(gt=0)] = 300
    """Seconds without an edit after which `serve` closes the open stage."""
