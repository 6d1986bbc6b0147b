"""OpenNMT's tokeniser, for calls.py. It runs on Python 3.11, without keepup."""

import tempfile
from pathlib import Path
from typing import Any

import pyonmttok


class Tokenizer:
    def __init__(self, model: bytes, subword_type: str, options: dict[str, Any]) -> None:
        with tempfile.TemporaryDirectory() as folder:  # it reads models only from files
            path = Path(folder, "model")
            path.write_bytes(model)
            key = "bpe_model_path" if subword_type == "bpe" else "sp_model_path"
            self._tokenizer = pyonmttok.Tokenizer(**options, **{key: str(path)})

    def joiner(self) -> str:
        used = self._tokenizer.options
        return used["joiner"] if used["joiner_annotate"] else ""

    def split(self, text: str) -> list[str]:
        return self._tokenizer.tokenize(text, training=False)[0]

    def join(self, pieces: list[str]) -> str:
        return self._tokenizer.detokenize(pieces)
