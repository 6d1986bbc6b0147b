import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from producers.errors import InputError
from producers.hansard.fetch import Fetcher, parse_sittings
from tests.support.commands import keepup
from tests.support.sittings import sitting


class Site(BaseHTTPRequestHandler):
    """Has sittings 1 and 2 of 42-1. `faults` are the next answers for a file, such as "2F"."""

    def do_GET(self):
        path = re.fullmatch(r"/Content/House/421/Debates/(\d{3})/HAN\1-([EF])\.XML", self.path)
        number, side = int(path[1]), path[2]
        self.server.asked.append(name := f"{number}{side}")
        self.server.agent = self.headers["User-Agent"]
        body = sitting({"E": "EN", "F": "FR"}[side], f'<ParaText id="1">{name}</ParaText>', number)
        fault = (self.server.faults.get(name) or [302 if number > 2 else 200]).pop(0)
        self.send_response(fault if isinstance(fault, int) else 200)
        self.send_header("Location", "/ErrorPage")
        if fault == 429:
            self.send_header("Retry-After", "90")
        body = b"<html><p>Sorry</html>" if fault == "page" else body
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:-20] if fault == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Site) as server:
        server.asked, server.faults, server.waits = [], {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.fetch = lambda numbers: [
            file.name
            for file in Fetcher(server.url, tmp_path, 2, server.waits.append).fetch("42-1", numbers)
        ]
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_it_pauses_names_itself_and_stops_at_the_sessions_end(site):
    assert site.fetch(range(1, 99)) == [f"42-1-00{n}-{side}.xml" for n in "12" for side in "EF"]
    assert site.asked == ["1E", "1F", "2E", "2F", "3E", "4E", "5E"]
    assert site.waits == [0, 2, 2, 2, 2, 2, 2]
    assert site.agent.startswith("keepup/")


def test_it_backs_off_and_waits_as_long_as_it_is_told(site):
    site.faults["1E"] = [429, "cut", 503]
    assert len(site.fetch([1])) == 2
    assert site.waits == [0, 90, 32, 128, 2]


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        (["cut"] * 4, "HAN002-F.XML: peer closed"),
        ([403], "HAN002-F.XML: the site answered 403"),
        (["page"], "HAN002-F.XML: not a whole sitting"),
    ],
)
def test_it_resumes_and_never_leaves_half_a_sitting(site, tmp_path, faults, message):
    site.faults["2F"] = list(faults)
    with pytest.raises(InputError, match=message):
        site.fetch([1, 2])
    assert site.asked.count("2F") == len(faults)
    assert sorted(f.name for f in tmp_path.glob("*.xml")) == ["42-1-001-E.xml", "42-1-001-F.xml"]
    site.asked.clear()
    assert site.fetch([1, 2]) == sorted(file.name for file in tmp_path.iterdir())
    assert site.asked == ["2F"]


def test_sittings_that_do_not_exist_are_an_error(site):
    with pytest.raises(InputError, match="none of these sittings of 42-1"):
        site.fetch([7])


def test_what_the_command_prints_can_be_read(site, tmp_path):
    options = ["--site", site.url, "--out", tmp_path / "new", "--pause", 0]
    files = keepup("fetch", "42-1", "--sittings", "1-2", *options, env={"no_proxy": "127.0.0.1"})
    assert len(keepup("read", *files.splitlines(), "--pair", "fr-en").splitlines()) == 2


def test_the_session_and_the_sittings_are_checked(site, tmp_path):
    assert parse_sittings("5, 1-3,2") == [1, 2, 3, 5]
    for text in ("", "0", "3-1", "1-1000", "a"):
        with pytest.raises(InputError, match="--sittings"):
            parse_sittings(text)
    with pytest.raises(InputError, match="as in 44-1"):
        list(Fetcher(site.url, tmp_path, 0).fetch("../44", [1]))
