"""Glossaries that clients of DeepL and ModernMT make. Each holds only for requests that name it."""

import csv
import io
import secrets
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from consumers.files import written_aside
from keepup.run.glossary import LONGEST_TERM, Terms, gathered
from keepup.server.service import Service
from streams.evaluations import now

MOST = 1000  # in a stream


class ClientGlossary(BaseModel):
    id: int = Field(default_factory=lambda: secrets.randbelow(1 << 52))  # ModernMT's are numbers
    name: str
    made: datetime = Field(default_factory=now)
    terms: Terms = {}

    def save(self, service: Service) -> None:
        if not _file(service, self.id).exists() and len([*_folder(service).glob("*")]) >= MOST:
            raise HTTPException(400, f"this stream has {MOST} glossaries; delete one")
        with written_aside(_file(service, self.id)) as aside:
            aside.write_text(self.model_dump_json(), "utf-8")

    def delete(self, service: Service) -> None:
        _file(service, self.id).unlink(missing_ok=True)


def listed(service: Service) -> list[ClientGlossary]:
    return [*map(_read, sorted(_folder(service).glob("[0-9]*.json")))]


def found(services: list[Service], name: str) -> tuple[Service, ClientGlossary]:
    for service in services if name.isascii() and name.isdecimal() and len(name) < 20 else ():
        if (file := _file(service, int(name))).exists():
            return service, _read(file)
    raise HTTPException(404, "glossary: Not Found")


def terms_in(table: str, separator: str, has_header: bool = False) -> Terms:
    quoting: Any = csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL
    try:
        table.encode()
        rows = [*filter(None, csv.reader(io.StringIO(table), delimiter=separator, quoting=quoting))]
    except (csv.Error, UnicodeError) as error:
        raise HTTPException(400, f"entries: not a table in UTF-8 ({error})") from error
    entries = [[cell.strip() for cell in row[:2]] for row in rows[has_header:]]
    for number, cells in enumerate(entries, 1):
        if len(cells) < 2 or not all(0 < len(cell) <= LONGEST_TERM for cell in cells):
            raise HTTPException(400, f"entries: line {number} is not a term and its translation")
    return gathered((source, [target]) for source, target in entries)


def _folder(service: Service) -> Path:
    return service.run.folder / "glossaries"


def _file(service: Service, number: int) -> Path:
    return _folder(service) / f"{number}.json"


def _read(file: Path) -> ClientGlossary:
    return ClientGlossary.model_validate_json(file.read_bytes())
