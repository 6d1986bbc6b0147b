"""Checkpoint formats: thin maps between other tools' files and our one model."""

from pathlib import Path

from trainer.errors import ModelError
from trainer.formats import huggingface, opennmt
from trainer.settings import ModelOptions
from trainer.translator import Translator

AS_STORED = ModelOptions()


def load(name: str, pair: tuple[str, str], options: ModelOptions = AS_STORED) -> Translator:
    """Opens an OpenNMT-py checkpoint, or a T5 or Marian model in a folder or on the hub."""
    if Path(name).is_file():
        translator = opennmt.load(Path(name), pair, options)
    elif name.endswith(".pt") or (name.startswith(("/", ".")) and not Path(name).exists()):
        raise ModelError(f"{name}: no such file or folder")
    else:
        translator = huggingface.load(name, pair, options)
    tables = translator.model.table("source"), translator.model.table("output")
    for side, table in zip((translator.source, translator.target), tables, strict=True):
        if len(side.pieces) != len(table):
            raise ModelError(f"{name}: {len(side.pieces)} pieces, but {len(table)} embeddings")
        if missing := side.missing([*side.prefix, *side.suffix, side.unknown]):
            raise ModelError(f"{name}: the vocabulary lacks {', '.join(missing)}")
    return translator
