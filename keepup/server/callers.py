"""Whose key a request has, and which streams it opens."""

import hmac
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from fastapi import Request

from keepup.run import access_keys
from keepup.run.access_keys import ROLES, Role, digest
from keepup.run.folder import Run
from keepup.server.settings import Web


@dataclass(frozen=True)
class Caller:
    name: str | None  # None with the token, or where no key is asked for
    roles: Mapping[str, Role]  # by stream

    def may(self, stream: str, role: Role) -> bool:
        return stream in self.roles and ROLES.index(self.roles[stream]) >= ROLES.index(role)

    @property
    def signature(self) -> str:
        return self.name or "the server's admin"


def caller(request: Request) -> Caller:
    return request.state.caller


class Callers:
    """The files are read for each request, so that a revoked key is refused at once."""

    def __init__(self, runs: Sequence[Run], web: Web) -> None:
        self._runs = runs
        self._token = digest(web.token.get_secret_value()) if web.token else None
        self.admin = Caller(None, dict.fromkeys((run.stream for run in runs), "admin"))

    @property
    def need_keys(self) -> bool:
        return bool(self._token) or any((r.folder / access_keys.FILE).exists() for r in self._runs)

    def with_any(self, digests: Iterable[str]) -> tuple[Caller, str] | None:
        """The holder of the first of these that is known, and that one."""
        keys = [(run.stream, key) for run in self._runs for key in access_keys.read(run) or []]
        for offered in digests:
            if self._token and hmac.compare_digest(offered.encode(), self._token.encode()):
                return self.admin, offered
            stored = digest(offered)
            if own := {stream: key for stream, key in keys if key.digest == stored}:
                name = next(iter(own.values())).name
                return Caller(name, {stream: key.role for stream, key in own.items()}), offered
        return None
