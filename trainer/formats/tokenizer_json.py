"""Transformers' tokenizer.json, which is all that its release 5 saves, as a SentencePiece model."""

import base64
from typing import Any

from sentencepiece import sentencepiece_model_pb2

from trainer.text.segmenters import Tokenizer


def read(text: dict[str, Any], size: int) -> tuple[Tokenizer, list[str], list[str]]:
    """With `size` pieces, as the model has rows, and those of them that stand for no text."""
    model, scored = sentencepiece_model_pb2.ModelProto(), text["model"]["vocab"]
    if isinstance(scored, dict):  # BPE, whose pieces are numbered in the order of their merges
        model.trainer_spec.model_type = model.trainer_spec.BPE
        scored = [(piece, -scored[piece]) for piece in sorted(scored, key=scored.__getitem__)]
    added = {token["id"]: token["content"] for token in text["added_tokens"]}
    known = dict(enumerate(piece for piece, _ in scored)) | added
    pieces = [known.get(index, f"<unused_{index}>") for index in range(size)]
    kinds = model.SentencePiece
    for index, (piece, score) in enumerate(scored):
        kind = kinds.CONTROL if index in added else kinds.NORMAL
        model.pieces.add(piece=piece, score=score, type=kinds.UNKNOWN if piece == "<unk>" else kind)
    normalizer = text["normalizer"] or {}
    for step in normalizer.get("normalizers", [normalizer]):
        if table := step.get("precompiled_charsmap"):
            model.normalizer_spec.precompiled_charsmap = base64.b64decode(table)
    reserved = [p for i, p in enumerate(pieces) if i in added or p.startswith("<unused_")]
    return Tokenizer("sentencepiece", model.SerializeToString()), pieces, reserved
