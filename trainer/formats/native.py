"""How a run folder keeps a translator: its weights, and one JSON file for all the rest."""

from dataclasses import dataclass, replace
from pathlib import Path

import safetensors.torch
from pydantic import ConfigDict, TypeAdapter, with_config

from trainer.architecture import Architecture
from trainer.errors import ModelError
from trainer.model import Transformer
from trainer.translator import Origin, Translator
from trainer.vocabulary import Vocabulary

FILES = ("weights.safetensors", "model.json")


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
@dataclass
class _Description:
    architecture: Architecture
    source: Vocabulary
    target: Vocabulary
    origin: Origin


_JSON = TypeAdapter(_Description)


def describe(translator: Translator) -> bytes:
    sides = replace(translator.source), replace(translator.target)  # without their caches
    return _JSON.dump_json(_Description(translator.model.arch, *sides, translator.origin))


def save(translator: Translator, folder: Path) -> None:
    weights = {name: tensor.cpu() for name, tensor in translator.model.state_dict().items()}
    try:
        safetensors.torch.save_file(weights, folder / FILES[0])
    except safetensors.SafetensorError as error:
        raise OSError(f"{folder / FILES[0]}: {error}") from error
    (folder / FILES[1]).write_bytes(describe(translator))


def load(folder: Path) -> Translator:
    try:
        stored = _JSON.validate_json((folder / FILES[1]).read_bytes())
        model = Transformer(stored.architecture, safetensors.torch.load_file(folder / FILES[0]))
    except (ValueError, safetensors.SafetensorError) as error:
        raise ModelError(f"{folder}: the model's files are cut off or damaged") from error
    return Translator(model, stored.source, stored.target, stored.origin)
