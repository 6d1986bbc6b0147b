"""Which stream a request is for. It is never guessed, and a key sees none but its own."""

from collections.abc import Sequence

from fastapi import Request
from starlette.exceptions import HTTPException

from keepup.run.access_keys import Role
from keepup.server.callers import caller
from keepup.server.service import Service
from producers.languages import language, parse_pair

VITAL = {"cut", "record"}  # roles without which no alert on the results could fire


class Streams:
    def __init__(self, services: Sequence[Service]) -> None:
        self.services = services
        self.stopped_roles: list[str] = []

    def open_to(self, request: Request, role: Role = "reader") -> list[Service]:
        own = [each for each in self.services if caller(request).may(each.name, role)]
        if not own:
            raise HTTPException(403, f"this needs the role {role}")
        return own

    def pairs(self, request: Request) -> list[tuple[str, str]]:
        return [*dict.fromkeys(each.pair for each in self.open_to(request))]

    def choose(
        self,
        request: Request,
        role: Role,
        source: str | None = None,
        target: str | None = None,
        name: str | None = None,
    ) -> Service:
        fitting = self.fitting(request, source, target, name)
        if len(fitting) > 1:
            names = ", ".join(each.name for each in fitting)
            raise HTTPException(400, f"stream: name one of {names}, or use a key that has one")
        if not caller(request).may(fitting[0].name, role):
            raise HTTPException(403, f"this needs the role {role}")
        return fitting[0]

    def fitting(
        self, request: Request, source: str | None, target: str | None, name: str | None = None
    ) -> list[Service]:
        """Any route takes `stream` and `pair` in its address. A side that is not named fits any."""
        query, own = request.query_params, self.open_to(request)
        if name := name or query.get("stream") or request.headers.get("keepup-stream"):
            own = [each for each in own if name in (each.name, each.run.folder.name)]
            if not own:
                raise HTTPException(404, f"stream: there is no {name[:100]!r} for this key")
        if not (source or target) and query.get("pair"):
            source, target = parse_pair(query["pair"])
        asked = None if source == "auto" else source, target
        fitting = [each for each in own if _fits(asked, each.pair)]
        if not fitting:
            ours = ", ".join(dict.fromkeys(" to ".join(each.pair) for each in own))
            theirs = f"{asked[0] or own[0].pair[0]} to {asked[1] or own[0].pair[1]}"
            raise HTTPException(400, f"this server translates {ours}, not {theirs}")
        return fitting


def _fits(asked: tuple[str | None, str | None], pair: tuple[str, str]) -> bool:
    return all(not a or language(a, pair) == own for a, own in zip(asked, pair, strict=True))
