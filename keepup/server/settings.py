"""Settings of the HTTP server."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, SecretStr

from trainer.settings import Section


class Web(Section):
    host: str = "127.0.0.1"
    """The address to listen on. Any but loopback needs a token or keys."""
    token: Annotated[SecretStr, Field(min_length=1)] | None = None
    """An admin's key to every stream. It is never stored."""
    cert_file: Path | None = None
    """A certificate in PEM, which turns TLS on."""
    key_file: Path | None = None
    """Its private key, unless the certificate's file holds it."""
    quiet: Annotated[float, Field(gt=0)] = 300
    """Seconds without an edit after which `serve` closes the open stage."""
