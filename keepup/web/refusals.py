"""A refusal, in the form that the client who asked can read."""

from fastapi import Request
from fastapi.responses import JSONResponse


def speaks_modernmt(request: Request) -> bool:
    """It shares /translate with LibreTranslate, whose clients only POST, and without these."""
    path = request.scope["path"]
    return path.startswith(("/memories", "/users/", "/translate/")) or (
        path == "/translate"
        and (request.method == "GET" or "x-http-method-override" in request.headers)
    )


def refusal(request: Request, status: int, message: str) -> JSONResponse:
    if speaks_modernmt(request):
        error = {"type": "KeepupException", "message": message}
        return JSONResponse({"status": status, "error": error}, status)
    return JSONResponse({"error": message}, status)
