"""What a model can read, as far as the handling of text needs to know."""

import unicodedata
from dataclasses import dataclass

from trainer.text.vocabulary import Vocabulary

# Every model is taken to read these, so that a poor vocabulary can't have a whole text copied.
_ORDINARY = frozenset(" !\"$%&'()+,-./:;?`‘’“”«»–—…")


@dataclass(frozen=True, eq=False)
class Reader:
    """Only the base model's pieces count, so a text is prepared alike before and after learning."""

    pair: tuple[str, str]
    source: Vocabulary
    target: Vocabulary

    def reads(self, character: str) -> bool:
        if character in _ORDINARY or character.isspace():
            return True
        if character.isascii() and character.isalnum():
            return True
        # SentencePiece reads ﬁ as fi, which is harmless, but also ² as 2 and ™ as TM.
        harmless = unicodedata.category(character) in (
            "Ll",
            "Lu",
            "Lo",
            "Nd",
            "Po",
            "Pd",
            "Ps",
            "Pe",
        )
        read = unicodedata.normalize("NFKC", character) if harmless else character
        return all(map(self.source.is_native, read))

    @property
    def expects_entities(self) -> bool:
        return self.source.has_entities or self.target.has_entities
