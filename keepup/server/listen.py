"""An app on a port, for as long as a `with` block lasts."""

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from consumers.errors import RunError
from keepup.server.settings import Web

LONGEST_HEAD = 1 << 18  # bytes; OPUS-CAT's clients put the text in the address, percent-encoded
FINISH_WITHIN = 5  # seconds that requests in progress get when we stop


@contextmanager
def listening(app: FastAPI, web: Web, port: int) -> Iterator[str]:
    """Gives the address, without a closing slash. Port 0 is any that is free."""
    with bound(web, port) as listener, answering(app, web, listener) as address:
        yield address


def bound(web: Web, port: int) -> socket.socket:
    """Clients that connect from now on wait to be answered."""
    if web.cert_file or web.key_file:
        try:  # here, since the server's thread could tell nobody
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(web.cert_file or "", web.key_file, password=lambda: "")
        except OSError as error:
            raise RunError(f"TLS: can't load {web.cert_file} and its key: {error}") from error
    family = socket.AF_INET6 if ":" in web.host else socket.AF_INET
    try:
        return socket.create_server((web.host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise RunError(f"can't listen on {web.host}, port {port}: {error}") from error


@contextmanager
def answering(app: FastAPI, web: Web, listener: socket.socket) -> Iterator[str]:
    config = uvicorn.Config(
        app,
        http="h11",
        ws="none",
        ssl_certfile=web.cert_file,
        ssl_keyfile=web.key_file,
        lifespan="off",
        log_config=None,
        access_log=False,  # addresses hold texts and tokens
        h11_max_incomplete_event_size=LONGEST_HEAD,
        timeout_keep_alive=75,  # longer than clients wait, so that they are the ones to close
        timeout_graceful_shutdown=FINISH_WITHIN,
    )
    server = uvicorn.Server(config)
    host, port = listener.getsockname()[:2]
    # An address that stands for all of this machine's is not one that a browser can open.
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        scheme = "https" if web.cert_file else "http"
        yield f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
    finally:
        server.should_exit = True
        thread.join()
