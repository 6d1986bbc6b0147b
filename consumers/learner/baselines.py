"""The frozen model's translations, which runs of one base can share through a file."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

from trainer.model import Model
from trainer.settings import Decoding


class Baselines:
    def __init__(self, base: Model, name: str, decoding: Decoding, file: Path | None) -> None:
        """`name` tells this base from any other."""
        self._base, self._decoding, self._file = base, decoding, file
        self._prefix = f"{name} {base.bf16} {base.narrow} {decoding.model_dump_json()} "

    def translate(self, sources: list[str]) -> list[str]:
        if self._file is None:
            return self._base.translate(sources, self._decoding)
        with closing(sqlite3.connect(self._file, timeout=60)) as db:
            db.execute("CREATE TABLE IF NOT EXISTS outputs (key PRIMARY KEY, output) WITHOUT ROWID")
            keys = {source: self._key(source) for source in sources}
            query = "SELECT output FROM outputs WHERE key = ?"
            rows = ((source, db.execute(query, (key,)).fetchone()) for source, key in keys.items())
            known = {source: row[0] for source, row in rows if row}
            new = [source for source in keys if source not in known]
            known |= zip(new, self._base.translate(new, self._decoding), strict=True)
            with db:
                insert = "INSERT OR IGNORE INTO outputs VALUES (?, ?)"
                db.executemany(insert, [(keys[source], known[source]) for source in new])
            return [known[source] for source in sources]

    def _key(self, source: str) -> bytes:
        return hashlib.blake2b((self._prefix + source).encode(), digest_size=16).digest()
