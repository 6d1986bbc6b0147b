"""Model folders as Transformers saves them, on disk or on the hub."""

import json
import pickle
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors.torch
import torch
from huggingface_hub.utils.tqdm import tqdm

from trainer.engine.transformer import Weights
from trainer.errors import ModelError
from trainer.formats import m2m100, marian, native, t5
from trainer.model import Model, Origin
from trainer.settings import ModelOptions

FAMILIES = {"t5": t5, "marian": marian, "m2m_100": m2m100}
JSON_FILES = [
    "config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "target_vocab.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
]


def load(name: str, pair: tuple[str, str], options: ModelOptions) -> Model:
    if options.tokenizer:
        raise ModelError(f"{name}: --tokenizer is for OpenNMT-py checkpoints; this has its own")
    folder = _fetch(name, [*JSON_FILES, "*.spm", m2m100.SUBWORDS])
    files = {}
    for file in JSON_FILES:
        if (folder / file).exists():
            try:
                files[file] = json.loads((folder / file).read_bytes())
            except ValueError as error:
                raise ModelError(f"{name}: {file} is not JSON: {error}") from error
    try:
        kind = files["config.json"]["model_type"]
        if kind not in FAMILIES:
            raise ModelError(f"{name}: model_type is {kind}; keepup runs {', '.join(FAMILIES)}")
        family = FAMILIES[kind]
        # Text first: a wrong pair is refused before the weights are downloaded.
        source, target = family.vocabularies(name, folder, files, pair, options)
        network = family.model(name, files["config.json"], _weights(name))
        return Model(network, source, target, Origin(kind, pair, files))
    except KeyError as error:
        raise ModelError(f"{name}: {error.args[0]} is missing") from error


def save(model: Model, folder: Path) -> None:
    if model.origin.format not in FAMILIES:
        raise ModelError("this model came from OpenNMT-py; export it with --opennmt")
    weights, files = FAMILIES[model.origin.format].export(model)
    config = files["config.json"] | {"dtype": "float32"}
    config.pop("torch_dtype", None)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in (files | {"config.json": config}).items():
        encoded = content if isinstance(content, bytes) else json.dumps(content).encode()
        (folder / name).write_bytes(encoded)
    native.write_weights(weights, folder / "model.safetensors")


class _OnlyIfSlow(tqdm):
    """No bar for files that are in the cache already."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | {"delay": 3, "leave": False})


def _fetch(name: str, patterns: list[str]) -> Path:
    if Path(name).is_dir():
        return Path(name)
    try:
        return Path(
            huggingface_hub.snapshot_download(name, allow_patterns=patterns, tqdm_class=_OnlyIfSlow)
        )
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise ModelError(f"{name}: not a file or folder, and the hub says: {cause}") from error


def _weights(name: str) -> Weights:
    weights: Weights = {}
    try:
        for file in _fetch(name, ["model*.safetensors"]).glob("model*.safetensors"):
            weights |= safetensors.torch.load_file(file)
        if not weights:  # many OPUS-MT models have only this
            file = _fetch(name, ["pytorch_model.bin"]) / "pytorch_model.bin"
            weights = torch.load(file, map_location="cpu", weights_only=True)
    except FileNotFoundError as error:
        raise ModelError(f"{name}: no model.safetensors or pytorch_model.bin") from error
    except (safetensors.SafetensorError, RuntimeError, pickle.UnpicklingError, OSError) as error:
        raise ModelError(f"{name}: {file.name} is cut off or damaged") from error
    return weights
