"""T5, and its gated successors such as Flan-T5."""

import copy
from pathlib import Path
from typing import Any

from trainer.engine.architecture import Activation, Architecture
from trainer.engine.transformer import Transformer, Weights
from trainer.errors import ModelError
from trainer.formats import tokenizer_json
from trainer.formats.names import export_weights, import_weights
from trainer.model import Model
from trainer.settings import ModelOptions
from trainer.text.vocabulary import Vocabulary

NAMES = [
    (r"tables\.source", "shared.weight"),
    (r"tables\.output", "lm_head.weight"),
    (r"position_tables\.0", "block.0.layer.0.SelfAttention.relative_attention_bias.weight"),
    (r"coder\.norm", "coder.final_layer_norm"),
    (r"layers\.(\d+)\.attention", r"block.\1.layer.0.SelfAttention"),
    (r"layers\.(\d+)\.cross", r"block.\1.layer.1.EncDecAttention"),
    (r"encoder\.layers\.(\d+)\.feed_forward", r"encoder.block.\1.layer.1.DenseReluDense"),
    (r"decoder\.layers\.(\d+)\.feed_forward", r"decoder.block.\1.layer.2.DenseReluDense"),
    (r"\w+(Attention|Dense)_norm", "layer_norm"),
    (r"\.(?=query|key|value|out)(\w)\w+\.", r".\1."),
    (r"\.down\.", ".wo."),
]
PLAIN_NAMES = [*NAMES, (r"\.up\.", ".wi.")]
GATED_NAMES = [*NAMES, (r"\.up\.", ".wi_0."), (r"\.gate\.", ".wi_1.")]
COPIES = r"embed_tokens|lm_head|EncDecAttention\.relative_attention_bias"
ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gated-gelu": "gelu_tanh",
    "gated-relu": "relu",
    "gated-silu": "silu",
}


def vocabularies(
    name: str, folder: Path, files: dict[str, Any], pair: tuple[str, str], options: ModelOptions
) -> tuple[Vocabulary, Vocabulary]:
    config = files["config.json"]
    tokenizer, pieces, reserved = tokenizer_json.read(files["tokenizer.json"], config["vocab_size"])
    start = pieces[config.get("decoder_start_token_id") or 0]
    end = pieces[config["eos_token_id"]]
    source = Vocabulary(tokenizer, pieces, reserved, suffix=[end])
    prefix = options.source_prefix
    source.prefix = source.split(_task(name, config, pair) if prefix is None else prefix)
    forced = source.split(options.target_prefix or "")
    return source, Vocabulary(tokenizer, pieces, reserved, [start, *forced], [end])


def model(name: str, config: dict[str, Any], weights: Weights) -> Transformer:
    projection = config.get("feed_forward_proj", "relu")
    if projection not in ACTIVATIONS:
        raise ModelError(f"{name}: feed_forward_proj {projection} is not supported")
    scaled = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
    head = weights.get("lm_head.weight")
    arch = Architecture(
        width=config["d_model"],
        heads=config["num_heads"],
        head_width=config["d_kv"],
        inner_width=config["d_ff"],
        encoder_layers=config["num_layers"],
        decoder_layers=config.get("num_decoder_layers") or config["num_layers"],
        activation=ACTIVATIONS[projection],
        gated=projection.startswith("gated"),
        rms_norm=True,
        norm_eps=config["layer_norm_epsilon"],
        scale_attention=False,
        scale_output=scaled,
        share_embeddings=True,
        tie_output=head is None or head.equal(weights["shared.weight"]),
        positions="buckets",
        max_distance=config.get("relative_attention_max_distance", 128),
        buckets=config["relative_attention_num_buckets"],
        share_position_table=True,
    )
    return import_weights(name, arch, weights, GATED_NAMES if arch.gated else PLAIN_NAMES, COPIES)


def export(model: Model) -> tuple[Weights, dict[str, Any]]:
    files, pieces = copy.deepcopy(model.origin.files), model.target.pieces
    files["config.json"]["vocab_size"] = len(pieces)
    scored = files["tokenizer.json"]["model"]["vocab"]
    rarest = min(score for _, score in scored)
    scored += [[piece, rarest] for piece in pieces[len(scored) :]]
    rules = GATED_NAMES if model.network.arch.gated else PLAIN_NAMES
    return export_weights(model.network.state_dict(), rules), files


def _task(name: str, config: dict[str, Any], pair: tuple[str, str]) -> str:
    """The prefix that asks for this pair. A model that lists no tasks needs none."""
    tasks = {
        task.removeprefix("translation_").replace("_to_", "-"): settings.get("prefix", "")
        for task, settings in (config.get("task_specific_params") or {}).items()
        if task.startswith("translation_")
    }
    if tasks and "-".join(pair) not in tasks:
        raise ModelError(f"{name} translates {', '.join(tasks)}, not {'-'.join(pair)}")
    return tasks.get("-".join(pair), "")
