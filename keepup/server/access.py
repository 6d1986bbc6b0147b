"""Who may ask, and for how much. It stands before every route of an app."""

import hashlib
import hmac
import ipaddress
import re
from contextlib import suppress

from fastapi import FastAPI, Request
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from consumers.errors import RunError
from keepup.server.fields import body_fields
from keepup.server.refusals import refusal
from keepup.server.settings import Web

LARGEST_BODY = 10 << 20  # bytes
KEY_FIELDS = ("token", "api_key", "tokenCode")  # ours, LibreTranslate's, OPUS-CAT's
HEADERS = [
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
]


def protect(app: FastAPI, web: Web) -> None:
    if web.token is None and not _is_loopback(web.host):
        raise RunError(
            f"web.host = {web.host!r} lets other machines in, so it needs a token; "
            "set KEEPUP_WEB__TOKEN"
        )
    app.add_middleware(_Guard, token=web.token.get_secret_value() if web.token else None)


class _Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._digest = app, token and _digest(token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), *HEADERS]
            await send(message)

        request, answer = Request(scope, receive), self._app
        try:
            self._check_site(request)
            body = await _whole_body(request)
            if self._digest:
                await self._check_token(Request(scope, _again(body, receive)), self._digest)
                if "token" in request.query_params and _is_navigation(request):
                    answer = _signed_in(request, self._digest)
            receive = _again(body, receive)
        except HTTPException as error:
            answer = refusal(request, error.status_code, error.detail)
        except ClientDisconnect:
            return
        await answer(scope, receive, send_with_headers)

    def _check_site(self, request: Request) -> None:
        host = request.headers.get("host", "").lower()
        # A page can point a name of its own at this machine. It would still lack the token.
        if not self._digest and not _is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
            raise HTTPException(403, "Host: without a token, only localhost is answered")
        origin = request.headers.get("origin")
        foreign_origin = origin is not None and origin.lower().partition("://")[2] != host
        foreign_site = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if foreign_origin or (foreign_site and not _is_navigation(request)):
            raise HTTPException(403, "Origin: pages of other sites are not answered")

    async def _check_token(self, request: Request, digest: str) -> None:
        def is_among(*offers: object) -> bool:
            return any(hmac.compare_digest(_digest(str(o)), digest) for o in offers if o)

        bearer = request.headers.get("authorization", "").partition(" ")[2]
        headers = [bearer, request.headers.get("mmt-apikey", "")]
        # Starlette reads headers as Latin-1, and most clients write UTF-8.
        headers += [text.encode("latin-1").decode(errors="replace") for text in headers]
        queried = map(request.query_params.get, KEY_FIELDS)
        cookie = request.cookies.get(_cookie_name(request), "")
        if is_among(*headers, *queried):
            return
        if hmac.compare_digest(cookie.encode(), digest.encode()):
            return
        with suppress(HTTPException):  # a body that can't be read holds no token
            if is_among(*map((await body_fields(request)).get, KEY_FIELDS)):
                return
        raise HTTPException(
            401, "token: missing or wrong; send `Authorization: Bearer TOKEN`, or add ?token=TOKEN"
        )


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


def _signed_in(request: Request, digest: str) -> RedirectResponse:
    """Moves the token from the address bar to a cookie."""
    url = request.url.remove_query_params("token")
    response = RedirectResponse(f"/{url.path.lstrip('/')}?{url.query}".rstrip("?"), 303)
    response.set_cookie(_cookie_name(request), digest, httponly=True, samesite="lax")
    return response


def _cookie_name(request: Request) -> str:
    return f"keepup-{request.scope['server'][1]}"  # browsers share cookies among a host's ports


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="surrogatepass")).hexdigest()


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
