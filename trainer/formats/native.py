"""How a run folder keeps a translator: its weights, and one JSON file for all the rest."""

from dataclasses import dataclass, replace
from pathlib import Path

import safetensors.torch
from pydantic import ConfigDict, TypeAdapter, with_config

from trainer.engine.architecture import Architecture
from trainer.engine.transformer import Transformer, Weights
from trainer.errors import ModelError
from trainer.model import Model, Origin
from trainer.text.vocabulary import Vocabulary

WEIGHTS, DESCRIPTION = ("weights.safetensors", "model.json")


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
@dataclass
class _Description:
    architecture: Architecture
    source: Vocabulary
    target: Vocabulary
    origin: Origin


_JSON = TypeAdapter(_Description)


def write_weights(weights: Weights, file: Path) -> None:
    try:
        safetensors.torch.save_file(
            {n: w.cpu() for n, w in weights.items()}, file, {"format": "pt"}
        )
    except safetensors.SafetensorError as error:  # such as a full disk
        raise OSError(f"{file}: {error}") from error


def save(model: Model, folder: Path, prefix: str = "") -> None:
    write_weights(model.network.state_dict(), folder / (prefix + WEIGHTS))
    sides = replace(model.source), replace(model.target)  # without their caches
    description = _Description(model.network.arch, *sides, model.origin)
    (folder / (prefix + DESCRIPTION)).write_bytes(_JSON.dump_json(description))


def load(folder: Path, prefix: str = "") -> Model:
    try:
        stored = _JSON.validate_json((folder / (prefix + DESCRIPTION)).read_bytes())
        network = Transformer(
            stored.architecture, safetensors.torch.load_file(folder / (prefix + WEIGHTS))
        )
    except (ValueError, safetensors.SafetensorError) as error:
        raise ModelError(f"{folder}: the model's files are cut off or damaged") from error
    return Model(network, stored.source, stored.target, stored.origin)
