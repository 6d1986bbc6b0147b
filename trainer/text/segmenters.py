"""Text into subword pieces and back, by SentencePiece or by OpenNMT's tokeniser."""

import json
import re
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, Protocol

import sentencepiece
from sentencepiece import sentencepiece_model_pb2

from trainer import sidecar
from trainer.sidecar.calls import Sidecar
from trainer.sidecar.environments import TOKENIZER

NO_BREAK_SPACES = "\u00a0\u202f"


class Segmenter(Protocol):
    def split(self, text: str) -> list[str]: ...

    def join(self, pieces: list[str]) -> str: ...

    def spell(self, piece: str) -> list[str]:
        """The same text as one piece for each character."""


@dataclass(frozen=True)
class Tokenizer:
    """A segmenter as data. The kinds are named after OpenNMT-py's transforms."""

    kind: Literal["sentencepiece", "bpe", "onmt_tokenize"]
    model: bytes  # a SentencePiece model or BPE codes
    subword_type: str = ""  # onmt_tokenize's: "bpe" or "sentencepiece"
    options: dict[str, Any] = field(default_factory=dict)  # onmt_tokenize's

    def build(self) -> Segmenter:
        if self.kind == "sentencepiece":
            return _SentencePiece(self.model)
        if self.kind == "bpe":  # subword-nmt's convention
            options = {"mode": "space", "joiner": "@@", "joiner_annotate": True}
            return _OpenNmt(self.model, "bpe", json.dumps(options))
        return _OpenNmt(self.model, self.subword_type, json.dumps(self.options))


@cache  # one for both sides of a model, and for all its versions
class _SentencePiece:
    def __init__(self, model: bytes) -> None:
        self._model, self._start = model, sentencepiece.SentencePieceProcessor(model_proto=model)

    @cached_property
    def _middle(self) -> sentencepiece.SentencePieceProcessor:
        mid_word = sentencepiece_model_pb2.ModelProto.FromString(self._model)
        mid_word.normalizer_spec.add_dummy_prefix = False
        return sentencepiece.SentencePieceProcessor(model_proto=mid_word.SerializeToString())

    def split(self, text: str) -> list[str]:
        # SentencePiece would make plain spaces of these, and French typography needs them.
        first, *rest = re.split(f" ?([{NO_BREAK_SPACES}])[ {NO_BREAK_SPACES}]*", text)
        pieces = self._start.encode(first, out_type=str)
        for space, part in zip(rest[::2], rest[1::2], strict=True):
            pieces += [space, *self._middle.encode(part, out_type=str)]
        return pieces

    def join(self, pieces: list[str]) -> str:
        # The mark of a word's start stays in a piece that only a shared vocabulary has.
        return self._start.decode_pieces(pieces).replace("▁", " ") if pieces else ""

    def spell(self, piece: str) -> list[str]:
        return list(piece)


@cache  # one process for all the versions of a model
class _OpenNmt:
    def __init__(self, model: bytes, subword_type: str, options: str) -> None:
        file = Path(sidecar.__file__).with_name("tokenizer.py")
        given = model, subword_type, json.loads(options)
        self._tokenizer = Sidecar(TOKENIZER, file, "Tokenizer", *given)
        self._joiner = self._tokenizer.call("joiner")

    def split(self, text: str) -> list[str]:
        # These three are markup to the tokeniser: a feature separator and placeholder brackets.
        return self._tokenizer.call("split", text.translate(str.maketrans("￨｟｠", "|()")))

    def join(self, pieces: list[str]) -> str:
        return self._tokenizer.call("join", pieces)

    def spell(self, piece: str) -> list[str]:
        joiner = self._joiner
        core = piece.removeprefix(joiner).removesuffix(joiner)
        if not core or core.startswith("｟"):
            return [piece]
        before, _, after = piece.partition(core)
        letters = [letter + joiner for letter in core[:-1]] + [core[-1] + after]
        return [before + letters[0], *letters[1:]]
