"""The frozen model's translations, which runs of one base can share through a file."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

from trainer.settings import Decoding
from trainer.translator import Translator


class Baselines:
    def __init__(self, base: Translator, name: str, decoding: Decoding, file: Path | None) -> None:
        """`name` tells this base from any other."""
        self._base, self._decoding, self._file = base, decoding, file
        self._prefix = f"{name} {base.bf16} {decoding.model_dump_json()} "

    def translate(self, sources: list[str]) -> list[str]:
        if self._file is None:
            return self._base.translate(sources, self._decoding)
        with closing(sqlite3.connect(self._file, timeout=60)) as db:
            db.execute("CREATE TABLE IF NOT EXISTS outputs (key PRIMARY KEY, output) WITHOUT ROWID")

            def known(source: str) -> tuple[str] | None:
                query = "SELECT output FROM outputs WHERE key = ?"
                return db.execute(query, (self._key(source),)).fetchone()

            new = [source for source in sources if not known(source)]
            rows = zip(map(self._key, new), self._base.translate(new, self._decoding), strict=True)
            with db:
                db.executemany("INSERT OR IGNORE INTO outputs VALUES (?, ?)", rows)
            return [row[0] for row in map(known, sources) if row]

    def _key(self, source: str) -> bytes:
        return hashlib.blake2b((self._prefix + source).encode(), digest_size=16).digest()
