"""Where a stream's Kafka is, and how both of our clients prove who they are."""

import asyncio
import ssl
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, SecretStr, model_validator
lazy from aiokafka import conn, errors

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

    def client_options(self) -> dict[str, Any]:
        """kafka-python and aiokafka name these alike."""
        context = self.tls_context()
        protocol = "SSL" if context else "PLAINTEXT"
        if not self.username:
            return {"security_protocol": protocol, "ssl_context": context}
        if not self.password:
            raise StreamError("security.password is never stored; set KEEPUP_SECURITY__PASSWORD")
        return {
            "security_protocol": f"SASL_{protocol}",
            "ssl_context": context,
            "sasl_mechanism": self.mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password.get_secret_value(),
        }


@dataclass(frozen=True)
class Connection:
    servers: str  # HOST:PORT, or several with commas
    stream: str
    security: Security

    def topic(self, topic: Topic) -> str:
        return f"keepup.{self.stream}.{topic}"

    def refusal(self) -> Exception | None:
        """Why a broker turns us away, if it does. kafka-python reports only a time-out."""
        if self.security == Security():
            return None
        with ThreadPoolExecutor(1) as elsewhere:  # this thread may be running Faust's loop
            return elsewhere.submit(asyncio.run, self._knock()).result()

    async def _knock(self) -> Exception | None:
        refusals = (errors.SaslAuthenticationFailed, errors.UnsupportedSaslMechanismError)
        for server in self.servers.split(","):
            host, port, _ = conn.get_ip_port_afi(server)
            options = self.security.client_options()
            try:
                (await conn.create_conn(host, port, request_timeout_ms=3000, **options)).close()
            except (*refusals, ssl.SSLCertVerificationError) as error:
                return error
            except OSError, errors.KafkaError:
                continue  # it is away
        return None
