"""The frozen model's translations, which runs of one base can share through a file."""

import hashlib
import time
from pathlib import Path

from streams.sqlite import Database
from trainer.model import Model
from trainer.settings import Decoding
from trainer.translator import Translator

TEXT_RULES = 3  # rises when a release translates the same text otherwise with the same model


class Baselines:
    def __init__(self, base: Model, name: str, decoding: Decoding, file: Path | None) -> None:
        """`name` tells this base from any other."""
        self._translator, self._db = Translator(base, decoding), file and Database(file)
        self._prefix = (
            f"{TEXT_RULES} {name} {base.bf16} {base.quantised} {decoding.model_dump_json()} "
        )
        self.seconds = 0.0  # spent so far
        if self._db:
            self._db.define(
                "CREATE TABLE IF NOT EXISTS outputs (key PRIMARY KEY, output) WITHOUT ROWID"
            )

    def translate(self, sources: list[str]) -> list[str]:
        started, db, query = (
            time.perf_counter(),
            self._db,
            "SELECT output FROM outputs WHERE key = ?",
        )
        known = {source: db and db.value(query, self._key(source)) for source in sources}
        new = [source for source, output in known.items() if output is None]
        made = dict(zip(new, self._translator(new), strict=True))
        if db:
            rows = [(self._key(source), output) for source, output in made.items()]
            db.write(lambda: db.each("INSERT OR IGNORE INTO outputs VALUES (?, ?)", rows))
        self.seconds += time.perf_counter() - started
        return [str(made.get(source, known[source])) for source in sources]

    def _key(self, source: str) -> bytes:
        return hashlib.blake2b((self._prefix + source).encode(), digest_size=16).digest()
