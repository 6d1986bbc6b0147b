"""A refusal, in the form that the client who asked can read."""

from fastapi import Request
from fastapi.responses import JSONResponse


def speaks_modernmt(request: Request) -> bool:
    """It shares /translate and /languages with LibreTranslate."""
    path = request.scope["path"]
    if path in ("/translate", "/languages"):
        its_own = "mmt-apikey" in request.headers or "x-http-method-override" in request.headers
        return its_own or (path == "/translate" and request.method == "GET")
    return path.startswith(("/memories", "/users/", "/translate/", "/context-vector", "/import-"))


def refusal(request: Request, status: int, message: str) -> JSONResponse:
    message = message.encode(errors="replace").decode()  # it may quote what was sent
    if speaks_modernmt(request):
        error = {"type": "KeepupException", "message": message}
        return JSONResponse({"status": status, "error": error}, status)
    return JSONResponse({"error": message}, status)
