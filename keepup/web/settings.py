"""Settings of the HTTP server."""

from pydantic import SecretStr

from trainer.settings import Section


class Web(Section):
    host: str = "127.0.0.1"
    """The address to listen on. Any but loopback needs a token."""
    token: SecretStr | None = None
    """Asked of every request that reads or teaches. It is never stored."""
