"""Sittings from the House of Commons' site: one request at a time, with a pause between."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from email.utils import mktime_tz, parsedate_tz
from importlib.metadata import version
from pathlib import Path

import httpx

from producers.errors import InputError, logger
from producers.hansard.sittings import edition_of
from producers.markup import elements

LARGEST = 100_000_000  # bytes; a long sitting has a few million
TRIES = 4
LONGEST_WAIT = 300  # seconds; a site that asks for more is left alone
_MISSING_IN_A_ROW = 3  # sittings are numbered without gaps, so the session ends here


def parse_sittings(text: str) -> list[int]:
    """`7`, `1-20` or `1-5,9`."""
    numbers: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"(\d{1,3})(?:[-–](\d{1,3}))?", part.replace(" ", ""))
        if not match or not 0 < int(match[1]) <= int(match[2] or match[1]):
            raise InputError(f"--sittings {text}: write numbers from 1 to 999, as in 1-20 or 3,7")
        numbers.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(numbers)


class Fetcher:
    def __init__(
        self, site: str, folder: Path, pause: float, sleep: Callable[[float], None] = time.sleep
    ) -> None:
        self._site, self._folder, self._pause, self._sleep = site.rstrip("/"), folder, pause, sleep
        self._asked = False

    def fetch(self, session: str, sittings: Iterable[int]) -> Iterator[Path]:
        """Both files of each sitting that the site has. Those already here are not asked for."""
        if not re.fullmatch(r"[1-9]\d-[1-9]", session):
            raise InputError(f"{session}: write the parliament and its session, as in 44-1")
        self._folder.mkdir(parents=True, exist_ok=True)
        missing, any_found = 0, False
        agent = {"User-Agent": f"keepup/{version('keepup')}"}
        with httpx.Client(headers=agent, timeout=60) as client:
            for number in sittings:
                if files := self._sitting(client, session, number):
                    missing, any_found = 0, True
                    yield from files
                    continue
                logger.warning(
                    "sitting %s-%d is not on the site in both languages", session, number
                )
                if (missing := missing + 1) == _MISSING_IN_A_ROW:
                    logger.warning("%d in a row are missing, so no later one is asked for", missing)
                    break
        if not any_found:
            raise InputError(f"{self._site} has none of these sittings of {session}")

    def _sitting(self, client: httpx.Client, session: str, number: int) -> list[Path]:
        """A file gets its name only once both are whole, so that `*.xml` can always be read."""
        folder = f"{self._site}/Content/House/{session.replace('-', '')}/Debates/{number:03}"
        files = {side: self._folder / f"{session}-{number:03}-{side}.xml" for side in "EF"}
        waiting = {}
        for side, file in files.items():
            if not file.exists():
                waiting[file] = aside = file.with_name(f".{file.name}.partial")
                url, wanted = f"{folder}/HAN{number:03}-{side}.XML", f"{session}-{number}"
                if _fault(aside, wanted, side):
                    if not self._download(client, url, aside):
                        return []
                    if fault := _fault(aside, wanted, side):
                        aside.unlink()
                        raise InputError(f"{url}: {fault}")
        for file, aside in waiting.items():
            aside.replace(file)
        return list(files.values())

    def _download(self, client: httpx.Client, url: str, file: Path) -> bool:
        """False if the site has no such file, which it says by redirecting to an error page."""
        wait = self._pause if self._asked else 0
        self._asked = True
        for attempt in range(1, TRIES + 1):
            self._sleep(wait)
            wait = self._pause * 4**attempt
            try:
                with client.stream("GET", url) as response:
                    status = response.status_code
                    if status in (302, 303, 307, 404, 410):
                        return False
                    if status == 200:
                        _save(response, file)
                        return True
            except (httpx.InvalidURL, httpx.UnsupportedProtocol) as error:
                raise InputError(f"{self._site}: not a web address") from error
            except httpx.RequestError as error:
                cause = str(error) or type(error).__name__
                continue
            cause = f"the site answered {status}"
            wait = max(wait, asked := _retry_after(response))
            if (status < 500 and status != 429) or asked > LONGEST_WAIT:
                break
        raise InputError(f"{url}: {cause}; the same command goes on from here")


def _save(response: httpx.Response, file: Path) -> None:
    with file.open("wb") as out:
        for chunk in response.iter_bytes():
            out.write(chunk)
            if out.tell() > LARGEST:
                raise InputError(f"{response.url}: over {LARGEST:,} bytes, so not a sitting")
        out.flush()
        os.fsync(out.fileno())


def _retry_after(response: httpx.Response) -> float:
    """It is given in seconds, or as a date."""
    value = response.headers.get("Retry-After", "")
    if value.isdecimal():
        return float(value)
    return mktime_tz(date) - time.time() if (date := parsedate_tz(value)) else 0


def _fault(file: Path, sitting: str, side: str) -> str | None:
    try:
        edition = edition_of(file)
        whole = edition and list(elements(file, "HansardBody"))
    except InputError as error:
        return f"not a whole sitting{str(error).removeprefix(str(file))}"
    if edition and whole and (edition.sitting, edition.language[0].upper()) == (sitting, side):
        return None
    return f"not the XML of sitting {sitting}"
