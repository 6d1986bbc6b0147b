"""One side of a model's text: how it becomes ids, and ids become text."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from trainer.engine.packing import Ids
from trainer.text.segmenters import Segmenter, Tokenizer


def _unaccented(piece: str) -> str:
    letters = unicodedata.normalize("NFKD", piece).replace(" ", "▁")
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


@dataclass
class Vocabulary:
    tokenizer: Tokenizer
    pieces: list[str]  # by id
    reserved: list[str]  # pieces that stand for no text, and so are never read from it or printed
    prefix: list[str] = field(default_factory=list)  # on the target side, from the start token on
    suffix: list[str] = field(default_factory=list)  # on the target side, the end token
    unknown: str = "<unk>"

    @cached_property
    def segmenter(self) -> Segmenter:
        return self.tokenizer.build()

    @cached_property
    def ids(self) -> dict[str, int]:
        return {piece: index for index, piece in enumerate(self.pieces)}

    @cached_property
    def _reserved(self) -> frozenset[str]:
        return frozenset(self.reserved)

    def split(self, text: str) -> list[str]:
        """Pieces of the vocabulary, and single characters where it has none."""
        pieces = []
        for piece in self.segmenter.split(unicodedata.normalize("NFC", text)):
            pieces += [piece] if self._knows(piece) else self.segmenter.spell(piece)
        return pieces

    def frame(self, pieces: list[str]) -> list[int]:
        """Ids, with prefix and suffix. A character not yet learned is read as its nearest."""
        ids = self.ids
        body = [ids[piece] if piece in ids else self.nearest(piece) for piece in pieces]
        return [ids[piece] for piece in self.prefix] + body + [ids[piece] for piece in self.suffix]

    def text(self, ids: Ids, spare: Sequence[str] = ()) -> str:
        """The ids of `spare` pieces follow the vocabulary's own."""
        count = len(self.pieces)
        pieces = [self.pieces[index] if index < count else spare[index - count] for index in ids]
        # A model with a piece for each byte can spell NUL, which no database takes.
        return self.segmenter.join(pieces).replace("\0", "").strip()

    def missing(self, pieces: Iterable[str]) -> list[str]:
        return [piece for piece in dict.fromkeys(pieces) if piece not in self.ids]

    def add(self, pieces: list[str]) -> None:
        self.ids.update((piece, len(self.pieces) + i) for i, piece in enumerate(pieces))
        self.pieces = self.pieces + pieces

    def relatives(self, piece: str) -> list[int]:
        """Ids of the same character without its accent, and in the other case."""
        forms = dict.fromkeys([_unaccented(piece), piece.swapcase()])
        return [self.ids[form] for form in forms if self._knows(form)]

    def nearest(self, piece: str) -> int:
        return next(iter(self.relatives(piece)), self.ids[self.unknown])

    def _knows(self, piece: str) -> bool:
        return piece in self.ids and piece not in self._reserved
