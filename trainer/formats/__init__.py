"""Checkpoint formats: thin maps between other tools' files and our one model."""

from pathlib import Path

from trainer.errors import ModelError
from trainer.formats import huggingface, opennmt
from trainer.model import Model
from trainer.settings import ModelOptions

AS_STORED = ModelOptions()


def load(name: str, pair: tuple[str, str], options: ModelOptions = AS_STORED) -> Model:
    """Opens an OpenNMT-py checkpoint, or one of Transformers' in a folder or on the hub."""
    if Path(name).is_file():
        model = opennmt.load(Path(name), pair, options)
    elif name.endswith(".pt") or (name.startswith(("/", ".")) and not Path(name).exists()):
        raise ModelError(f"{name}: no such file or folder")
    else:
        model = huggingface.load(name, pair, options)
    tables = model.network.table("source"), model.network.table("output")
    for side, table in zip((model.source, model.target), tables, strict=True):
        if len(side.pieces) != len(table):
            raise ModelError(f"{name}: {len(side.pieces)} pieces, but {len(table)} embeddings")
        if missing := side.missing([*side.prefix, *side.suffix, side.unknown]):
            raise ModelError(f"{name}: the vocabulary lacks {', '.join(missing)}")
    return model
