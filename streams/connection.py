"""Where a stream's Kafka is, and how both of our clients prove who they are."""

import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, SecretStr, model_validator

from streams.errors import StreamError
from streams.log import Topic


class Security(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    tls: bool = False
    """Encrypts, and checks the broker's certificate and name. Any file below turns it on."""
    ca_file: Path | None = None
    """Certificates to trust, in place of the system's."""
    cert_file: Path | None = None
    """Our own certificate, for a broker that asks for one."""
    key_file: Path | None = None
    """Its private key, unless the certificate's file holds it."""
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    """SASL's: `PLAIN`, `SCRAM-SHA-256` or `SCRAM-SHA-512`."""
    username: str | None = None
    """Turns SASL on."""
    password: SecretStr | None = None
    """Never stored in the run folder."""

    @model_validator(mode="after")
    def _no_password_alone(self) -> Self:
        if self.password and not self.username:
            raise ValueError("a password needs security.username")
        return self

    def tls_context(self) -> ssl.SSLContext | None:
        if not (self.tls or self.ca_file or self.cert_file):
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file)
        except OSError as error:
            files = ", ".join(str(f) for f in (self.ca_file, self.cert_file, self.key_file) if f)
            raise StreamError(f"security: can't load {files}: {error}") from error
        return context

    def login(self) -> tuple[str, str] | None:
        if self.username and not self.password:
            raise StreamError("security.password is never stored; set KEEPUP_SECURITY__PASSWORD")
        if self.username and self.password:
            return self.username, self.password.get_secret_value()
        return None


@dataclass(frozen=True)
class Connection:
    servers: str  # HOST:PORT, or several with commas
    stream: str
    security: Security

    def topic(self, topic: Topic) -> str:
        return f"keepup.{self.stream}.{topic}"
