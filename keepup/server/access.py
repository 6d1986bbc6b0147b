"""Who may ask, and for how much. It stands before every route of an app."""

import base64
import ipaddress
import re
from collections.abc import Sequence
from contextlib import suppress

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from consumers.errors import RunError
from keepup.run.access_keys import Role, digest
from keepup.run.folder import Run
from keepup.server import sign_in
from keepup.server.callers import Caller, Callers
from keepup.server.fields import body_fields
from keepup.server.refusals import refusal
from keepup.server.settings import Web

LARGEST_BODY = 10 << 20  # bytes
KEY_FIELDS = ("token", "api_key", "tokenCode", "auth_key")  # ours, and then the protocols'
KEYLESS = ("GET", "/languages")  # Weblate sends no key there
HEADERS = [
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
]


def protect(app: FastAPI, web: Web, runs: Sequence[Run], role: Role | None = None) -> None:
    """With a `role`, a key must have it in all the runs. Without, each route decides."""
    callers = Callers(runs, web)
    if not callers.need_keys and not _is_loopback(web.host):
        raise RunError(
            f"web.host = {web.host!r} lets other machines in, so it needs a token or keys; "
            "set KEEPUP_WEB__TOKEN, or use `keepup key add`"
        )
    app.add_middleware(_Guard, callers=callers, role=role, local=_is_loopback(web.host))


class _Guard:
    def __init__(self, app: ASGIApp, callers: Callers, role: Role | None, local: bool) -> None:
        self._app, self._callers, self._role, self._local = app, callers, role, local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), *HEADERS]
            await send(message)

        request, answer = Request(scope, receive), self._app
        # A server that others can reach never falls open, even if its keys' files are lost.
        locked = not self._local or self._callers.need_keys
        try:
            _check_site(request, locked)
            body = await _whole_body(request)
            request.state.caller = self._callers.admin
            if locked:
                answer = await self._admit(Request(scope, _again(body, receive))) or answer
            receive = _again(body, receive)
        except HTTPException as error:
            answer = refusal(request, error.status_code, error.detail)
        except RunError as error:
            answer = refusal(request, 503, str(error))
        except ClientDisconnect:
            return
        await answer(scope, receive, send_with_headers)

    async def _admit(self, request: Request) -> Response | None:
        """Notes the caller. Gives an answer, if signing in or out takes the route's place."""
        route, callers = (request.method, request.url.path), self._callers
        if route == ("POST", sign_in.OUT):
            return sign_in.signed_out(request)
        offers = _offers(request)
        if not (found := callers.with_any(map(digest, offers))):
            with suppress(HTTPException):  # a body that can't be read holds no key
                offers += [str(o) for o in map((await body_fields(request)).get, KEY_FIELDS) if o]
            found = callers.with_any(map(digest, offers))
        if route == ("POST", sign_in.IN):
            wanted = str((await body_fields(request)).get("next", "/"))
            return (
                sign_in.signed_in(request, found[1], wanted)
                if found
                else sign_in.form(wanted, True)
            )
        found = found or callers.with_any([sign_in.cookie(request)])
        if found:
            request.state.caller = caller = found[0]
            if self._role and not all(caller.may(name, self._role) for name in callers.admin.roles):
                raise HTTPException(403, f"this needs a {self._role}'s key")
            if "token" in request.query_params and _is_navigation(request):
                return sign_in.signed_in(request, found[1], sign_in.address(request))
        elif route == KEYLESS and not offers and not self._role:
            request.state.caller = Caller(None, {})
        elif _is_navigation(request):
            return sign_in.form(sign_in.address(request), bool(offers))
        else:
            advice = "send `Authorization: Bearer TOKEN`, or add ?token=TOKEN"
            raise HTTPException(401, f"token: missing or wrong; {advice}")
        return None


def _offers(request: Request) -> list[str]:
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    headers = [key, request.headers.get("mmt-apikey", "")]
    # Starlette reads headers as Latin-1, and most clients write UTF-8.
    headers += [text.encode("latin-1").decode(errors="replace") for text in headers]
    if scheme.lower() == "basic":  # Language Weaver gives the key as the user's name
        with suppress(ValueError):
            headers += base64.b64decode(key).decode().split(":", 1)
    queried = [request.query_params.get(name, "") for name in KEY_FIELDS]
    pasted = [text.replace(" ", "+") for text in queried]  # an address reads + as a space
    return [*dict.fromkeys(filter(None, headers + queried + pasted))]


def _check_site(request: Request, locked: bool) -> None:
    host = request.headers.get("host", "").lower()
    # A page can point a name of its own at this machine. It would still lack a key.
    if not locked and not _is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
        raise HTTPException(403, "Host: without a token, only localhost is answered")
    origin = request.headers.get("origin")
    foreign_origin = origin is not None and origin.lower().partition("://")[2] != host
    foreign_site = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if foreign_origin or (foreign_site and not _is_navigation(request)):
        raise HTTPException(403, "Origin: pages of other sites are not answered")


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _is_navigation(request: Request) -> bool:
    """A person following a link. The page that held the link can't see the answer."""
    return (
        request.method == "GET"
        and "text/html" in request.headers.get("accept", "")
        and request.headers.get("sec-fetch-dest", "document") == "document"
    )


async def _whole_body(request: Request) -> bytes:
    too_large = HTTPException(413, f"body: over {LARGEST_BODY >> 20} MB")
    if int(request.headers.get("content-length", 0)) > LARGEST_BODY:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST_BODY:
            raise too_large
    return bytes(body)


def _again(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again
