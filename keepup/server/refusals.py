"""A refusal, in the form that the client who asked can read."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from consumers.errors import RunError
from trainer.errors import ModelError


def speaks_modernmt(request: Request) -> bool:
    """It shares /translate and /languages with LibreTranslate."""
    path = request.scope["path"]
    if path in ("/translate", "/languages"):
        its_own = "mmt-apikey" in request.headers or "x-http-method-override" in request.headers
        return its_own or (path == "/translate" and request.method == "GET")
    return path.startswith(("/memories", "/users/", "/translate/", "/context-vector", "/import-"))


@contextmanager
def users_fault() -> Iterator[None]:
    """What a command would refuse is a bad request, and no failure of the server."""
    try:
        yield
    except (RunError, ModelError) as error:
        raise HTTPException(400, str(error)) from error


def refusal(request: Request, status: int, message: str) -> JSONResponse:
    message = message.encode(errors="replace").decode()  # it may quote what was sent
    if speaks_modernmt(request):
        error = {"type": "KeepupException", "message": message}
        return JSONResponse({"status": status, "error": error}, status)
    if request.scope["path"].startswith("/api/v2/"):  # Language Weaver's
        return JSONResponse({"error": {"code": status, "message": message, "details": ""}}, status)
    if request.scope["path"].startswith("/v2/"):  # DeepL's, for which a wrong key is 403
        return JSONResponse({"message": message}, 403 if status == 401 else status)
    return JSONResponse({"error": message}, status)
