"""A browser trades a key for a cookie, which scripts can't read."""

import html
from importlib import resources
from string import Template

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

IN, OUT = "/sign-in", "/sign-out"
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'"
_FORM = Template(resources.files(__package__).joinpath("pages/sign-in.html").read_text("utf-8"))


def form(wanted: str, refused: bool) -> Response:
    page = _FORM.substitute(next=html.escape(wanted), hidden="" if refused else "hidden")
    return HTMLResponse(page.encode(errors="replace"), 401, {"Content-Security-Policy": _POLICY})


def signed_in(request: Request, digest: str, wanted: str) -> Response:
    own = "/" + wanted.lstrip("/\\").encode(errors="replace").decode()  # and no other site's
    response = RedirectResponse(own, 303)
    secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    response.set_cookie(_name(request), digest, httponly=True, samesite="lax", secure=secure)
    return response


def signed_out(request: Request) -> Response:
    response = RedirectResponse("/", 303)
    response.delete_cookie(_name(request))
    return response


def cookie(request: Request) -> str:
    return request.cookies.get(_name(request), "")


def address(request: Request) -> str:
    """That was asked for, without its key."""
    url = request.url.remove_query_params("token")
    return f"{url.path}?{url.query}".rstrip("?")


def _name(request: Request) -> str:
    return f"keepup-{request.scope['server'][1]}"  # browsers share cookies among a host's ports
