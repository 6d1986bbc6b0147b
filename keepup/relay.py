"""A desk's relay: it answers on localhost, and passes each request on with the desk's key.

This file needs only Python, so it can be copied to a desk that has no keepup:

    python relay.py https://HOST:8500 [--port 8500] [--ca-file FILE]

The key is asked for, unless KEEPUP_WEB__TOKEN holds it.
"""

import argparse
import getpass
import http.client
import json
import os
import re
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

LARGEST_BODY = 10 << 20  # bytes, as on the server
PATIENCE = 600  # seconds
ASKED = ("Content-Type", "Accept", "Cache-Control", "X-HTTP-Method-Override", "MMT-ApiKey")
ANSWERED = ("Content-Type", "Content-Disposition")


def run(server: str, port: int, ca_file: str | None = None) -> None:
    far = urlsplit(server)
    if far.scheme not in ("http", "https") or not far.hostname:
        sys.exit(f"keepup: error: {server} is not an address such as https://HOST:8500")
    key = os.environ.get("KEEPUP_WEB__TOKEN") or getpass.getpass("This desk's key: ")
    context = ssl.create_default_context(cafile=ca_file)

    class Relay(BaseHTTPRequestHandler):
        def relay(self) -> None:
            # A web page must not borrow the key, whatever name it gives this machine.
            local = re.fullmatch(r"(?i)(localhost|127\.0\.0\.1)(:\d+)?", self.headers["Host"] or "")
            if not local or self.headers["Origin"] or self.headers["Sec-Fetch-Site"]:
                return self.refuse(403, "the relay answers this machine's tools, and no browser")
            size = self.headers["Content-Length"] or "0"
            if (
                self.headers["Transfer-Encoding"]
                or not size.isdecimal()
                or int(size) > LARGEST_BODY
            ):
                return self.refuse(413, "body: give its length, which may be up to 10 MB")
            headers = {name: self.headers[name] for name in ASKED if self.headers[name]}
            headers["Authorization"] = f"Bearer {key.strip()}".encode().decode("latin-1")
            connection = (
                http.client.HTTPSConnection(far.netloc, timeout=PATIENCE, context=context)
                if far.scheme == "https"
                else http.client.HTTPConnection(far.netloc, timeout=PATIENCE)
            )
            try:
                path = f"{far.path.rstrip('/')}/{self.path.lstrip('/')}"
                connection.request(self.command, path, self.rfile.read(int(size)), headers)
                answer = connection.getresponse()
                content = answer.read()
            except (OSError, http.client.HTTPException) as error:
                return self.refuse(502, f"{server}: {error}")
            finally:
                connection.close()
            self.answer(answer.status, content, {n: answer.headers[n] for n in ANSWERED})

        def refuse(self, status: int, message: str) -> None:
            content = json.dumps({"error": message}).encode()
            self.answer(status, content, {"Content-Type": "application/json"})

        def answer(self, status: int, content: bytes, headers: dict[str, str]) -> None:
            if status >= 400:  # Trados and memoQ would show nothing
                print(
                    f"keepup: {status} {content[:300].decode(errors='replace')!r}", file=sys.stderr
                )
            self.send_response_only(status)
            for name, value in (headers | {"Content-Length": str(len(content))}).items():
                if value:
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", port), Relay) as near:
        print(f"keepup: http://127.0.0.1:{near.server_port} leads to {server}", file=sys.stderr)
        sys.stderr.flush()
        near.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server")
    parser.add_argument("--port", type=int, default=8500)
    parser.add_argument("--ca-file")
    run(**vars(parser.parse_args()))
