"""One side of a model's text: how it becomes ids, and ids become text."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from trainer.text.segmenters import Segmenter, Tokenizer


def unaccented(piece: str) -> str:
    letters = unicodedata.normalize("NFKD", piece).replace(" ", "▁")
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def context(text: str, at: int) -> str:
    """A character with its neighbours: for a letter, the letters; for a sign, only their kinds."""
    before, own, after = text[at - 1 : at] or " ", text[at], text[at + 1 : at + 2] or " "
    if own.isalpha():
        sides = [side.lower()[0] if side.isalpha() else " " for side in (before, after)]
    else:
        sides = ["a" if s.isalpha() else "0" if s.isdigit() else s for s in (before, after)]
    return own.join(sides)


@dataclass
class Vocabulary:
    tokenizer: Tokenizer
    pieces: list[str]  # by id
    reserved: list[str]  # pieces that stand for no text, and so are never read from it or printed
    prefix: list[str] = field(default_factory=list)  # on the target side, from the start token on
    suffix: list[str] = field(default_factory=list)  # on the target side, the end token
    unknown: str = "<unk>"
    learned: int = 0  # pieces at the end, which the base model lacked
    contexts: list[str] = field(default_factory=list)  # in which those were seen

    @cached_property
    def segmenter(self) -> Segmenter:
        return self.tokenizer.build()

    @cached_property
    def ids(self) -> dict[str, int]:
        return {piece: index for index, piece in enumerate(self.pieces)}

    @cached_property
    def _reserved(self) -> frozenset[str]:
        return frozenset(self.reserved)

    @cached_property
    def _native(self) -> frozenset[str]:
        return frozenset(self.pieces[: len(self.pieces) - self.learned]) - self._reserved

    @cached_property
    def _alphabet(self) -> frozenset[str]:
        return frozenset("".join(piece for piece in self._native if "<" not in piece) + " ")

    @cached_property
    def has_entities(self) -> bool:
        """A model that was trained on Moses' output reads and writes &apos; and &quot;."""
        return any("&apos;" in piece or "&quot;" in piece for piece in self._native)

    def is_native(self, character: str) -> bool:
        """Whether the base model has it: in a piece, in bytes, or as a case mark and a letter."""
        if character in self._alphabet:
            return True
        pieces = self.split(character)
        return self._native.issuperset(pieces) and self.segmenter.join(pieces) == character

    def split(self, text: str) -> list[str]:
        """Pieces of the vocabulary, and single characters where it has none."""
        pieces = []
        for piece in self.segmenter.split(unicodedata.normalize("NFC", text)):
            pieces += [piece] if self._knows(piece) else self.segmenter.spell(piece)
        return pieces

    def frame(self, pieces: list[str]) -> list[int]:
        """Ids, with prefix and suffix."""
        return self.ids_of([*self.prefix, *pieces, *self.suffix])

    def ids_of(self, pieces: Sequence[str]) -> list[int]:
        """A character not yet learned is read as its nearest."""
        ids = self.ids
        return [ids[piece] if piece in ids else self.nearest(piece) for piece in pieces]

    def is_text(self, token: int) -> bool:
        return self.pieces[token] not in self._reserved

    def text(self, ids: Sequence[int], spare: Sequence[str] = ()) -> str:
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
        self.learned += len(pieces)

    def note_contexts(self, pieces: list[str]) -> None:
        """Remembers where training text has learned characters, so that they go only there."""
        if not self._native.issuperset(pieces):
            text = self.segmenter.join(pieces)
            new = {character for character in set(text) if not self.is_native(character)}
            seen = {context(text, at) for at, character in enumerate(text) if character in new}
            self.contexts = sorted(seen.union(self.contexts))

    def relatives(self, piece: str) -> list[int]:
        """Ids of the same character without its accent, and in the other case."""
        forms = dict.fromkeys([unaccented(piece), piece.swapcase()])
        return [self.ids[form] for form in forms if self._knows(form)]

    def nearest(self, piece: str) -> int:
        return next(iter(self.relatives(piece)), self.ids[self.unknown])

    def _knows(self, piece: str) -> bool:
        return piece in self.ids and piece not in self._reserved
