"""What a model makes of each remembered sentence, token by token. All of it is a cache."""

import hashlib
import threading
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import cosine_similarity

from streams.sqlite import Derived
from trainer.forced import ForcedPass, read
from trainer.learning.filters import plain_doubt
from trainer.memory import patience
from trainer.memory.index import Sentence
from trainer.model import Model
from trainer.settings import Memory

Rows = NDArray[np.void]  # one for each target token: its key, the model's guess, and its loss
SAMPLE, ALIKE = 30, 0.97  # sentences on which two models are compared; their keys' mean cosine
TABLES = "CREATE TABLE IF NOT EXISTS keys (number INTEGER PRIMARY KEY, digest, rows)"


class Keys:
    """As one model, the reader, has them. Any thread may ask."""

    def __init__(
        self,
        reader: Model,
        weights: str | None,
        settings: Memory | None,
        file: Derived | None = None,
        writes: bool = False,
    ) -> None:
        """`weights` is the reader's hash, or None for the base.

        Only the trainer `writes` to the file, so that no request can change what it learns.
        """
        self.reader, self.weights, self._file, self._writes = reader, weights, file, writes
        self._room = settings.window if settings else 0
        self._held: dict[bytes, bytes] = {}  # the latest used last
        self._lock = threading.Lock()
        if file:
            file.define(TABLES)

    def suit(self, model: Model, pairs: Sequence[tuple[str, str]]) -> bool:
        """Whether a later model's keys are so like the reader's that nothing need be read again."""
        sample = pairs[:: len(pairs) // SAMPLE + 1]
        both = zip(read(self.reader, sample), read(model, sample), strict=True)
        cosines = [cosine_similarity(a.view.keys, b.view.keys) for a, b in both if a and b]
        return not cosines or bool(torch.cat(cosines).mean() > ALIKE)

    def of(self, sentences: Sequence[Sentence], sources: int = 1) -> dict[Sentence, Rows]:
        """Give the most wanted first: once patience runs out, the unread ones are left out."""
        digests = [*map(self._digest, sentences)]
        wanted = dict(zip(digests, sentences, strict=True))
        found = {digest: self._find(digest, each.number) for digest, each in wanted.items()}
        unread = missed = [digest for digest, rows in found.items() if rows is None]
        # A batch would change the last bits, and so make outputs depend on what was cached.
        step = 1 if self.reader.network.device.type == "cpu" else len(unread) or 1
        has_time = patience.begin(sources, patience.ONE_PAIR)
        while unread and has_time():
            some, unread = unread[:step], unread[step:]
            pairs = [(wanted[digest].source, wanted[digest].target) for digest in some]
            for digest, pair, forced in zip(
                some, pairs, read(self.reader, pairs, rough=True), strict=True
            ):
                fit = forced and not plain_doubt(self.reader, *pair)
                found[digest] = _packed(forced) if forced and fit else b""
        if self._writes and (file := self._file) and missed:
            new = [
                (wanted[digest].number, digest, found[digest])
                for digest in missed
                if not wanted[digest].pair.imported
            ]
            file.write(lambda: file.each("REPLACE INTO keys VALUES (?, ?, ?)", new))
        with self._lock:
            self._held |= {digest: rows for digest, rows in found.items() if rows is not None}
            while len(self._held) > self._room:
                del self._held[next(iter(self._held))]
        row = row_type(self.reader.network.arch.width)
        packed = zip(sentences, map(found.get, digests), strict=True)
        return {each: np.frombuffer(rows, row) for each, rows in packed if rows is not None}

    def keep_latest(self, count: int) -> None:
        """Drops the other sentences' from the file."""
        if self._file:
            oldest = "SELECT number FROM keys ORDER BY number DESC LIMIT 1 OFFSET ?"
            self._file.rows(f"DELETE FROM keys WHERE number <= ({oldest})", count)

    def _find(self, digest: bytes, number: int) -> bytes | None:
        with self._lock:
            rows = self._held.pop(digest, None)
        query = "SELECT rows FROM keys WHERE number = ? AND digest = ?"
        return self._file.value(query, number, digest) if rows is None and self._file else rows

    def _digest(self, sentence: Sentence) -> bytes:
        text = f"{self.weights}\0{sentence.source}\0{sentence.target}"
        return hashlib.blake2b(text.encode(), digest_size=16).digest()


@cache
def row_type(width: int) -> np.dtype[np.void]:
    return np.dtype([("key", "i1", width), ("guess", "<i4"), ("loss", "<f4")])


def _packed(forced: ForcedPass) -> bytes:
    """Only a key's direction counts, so a byte a dimension will do."""
    keys = forced.view.keys
    rows = np.empty(len(keys), row_type(keys.shape[1]))
    rows["key"] = (127 * keys / keys.abs().amax(1, keepdim=True).clamp(min=1e-9)).round().cpu()
    rows["guess"], rows["loss"] = forced.view.guesses[:, 0].cpu(), forced.losses.cpu()
    return rows.tobytes()
