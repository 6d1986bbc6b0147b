"""OpenNMT-py v3 Transformer checkpoints: options and weights."""

import argparse
import dataclasses
import glob
import json
import pickle
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from trainer.engine.architecture import Activation, Architecture, Positions
from trainer.engine.transformer import Transformer, Weights
from trainer.errors import ModelError
from trainer.formats import opennmt_text
from trainer.formats.names import export_weights, import_weights, their_name
from trainer.model import Model, Origin
from trainer.settings import ModelOptions

NAMES = [
    (r"tables\.source", "encoder.embeddings.make_embedding.emb_luts.0.weight"),
    (r"tables\.target", "decoder.embeddings.make_embedding.emb_luts.0.weight"),
    (r"tables\.output", "generator.weight"),
    (r"output_bias", "generator.bias"),
    (r"sinusoids", "embeddings.make_embedding.pe.pe"),
    (r"coder\.norm", "coder.layer_norm"),
    (r"position_tables\.(\d+)", r"layers.\1.self_attn.POSITIONS.weight"),
    (r"(encoder.*)attention_norm", r"\1layer_norm"),
    (r"attention_norm", "layer_norm_1"),
    (r"cross_norm", "layer_norm_2"),
    (r"feed_forward_norm", "feed_forward.layer_norm"),
    (r"encoder\.layers", "encoder.transformer"),
    (r"decoder\.layers", "decoder.transformer_layers"),
    (r"\.attention\.", ".self_attn."),
    (r"\.cross\.", ".context_attn."),
    (r"\.query\.", ".linear_query."),
    (r"\.(key|value)\.", r".linear_\1s."),
    (r"\.out\.", ".final_linear."),
    (r"\.up\.", ".w_1."),
    (r"\.down\.", ".w_2."),
    (r"\.gate\.", ".w_3."),
]
ACTIVATIONS: dict[str, tuple[Activation, bool]] = {  # and whether it is gated
    "relu": ("relu", False),
    "gelu": ("gelu", False),
    "silu": ("silu", True),
    "gated-gelu": ("gelu", True),
}
# Every other value of these changes the maths. The first is OpenNMT-py's default, or ours.
SUPPORTED: dict[str, tuple[Any, ...]] = {
    "encoder_type": ("transformer",),
    "decoder_type": ("transformer",),
    "model_task": ("seq2seq",),
    "self_attn_type": ("scaled-dot", "scaled-dot-flash"),
    "layer_norm": ("standard", "rms"),
    "pos_ffn_activation_fn": tuple(ACTIVATIONS),
    "generator_function": ("softmax",),
    "copy_attn": (False,),
    "parallel_residual": (False,),
    "multiquery": (False,),
    "num_kv": (0,),
    "num_experts": (0,),
    "sliding_window": (0,),
    "n_src_feats": (0,),
    "lora_layers": ([],),
    "lora_embedding": (False,),
    "quant_layers": ([],),
}
# Options that mean the same on both sides: ours, theirs, and their default.
SAME = [
    ("heads", "heads", 8),
    ("inner_width", "transformer_ff", 2048),
    ("norm_eps", "norm_eps", 1e-6),
    ("share_embeddings", "share_embeddings", False),
    ("tie_output", "share_decoder_embeddings", False),
    ("buckets", "relative_positions_buckets", 0),
    ("rotary_base", "rotary_theta", 10000),
    ("rotary_interleaved", "rotary_interleave", False),
]


def load(path: Path, pair: tuple[str, str], options: ModelOptions) -> Model:
    checkpoint = _open(path)
    opt = vars(checkpoint["opt"])
    if tuple(opt.get("keepup_pair", pair)) != pair:
        raise ModelError(f"{path} translates {'-'.join(opt['keepup_pair'])}, not {'-'.join(pair)}")
    for option, values in SUPPORTED.items():
        if opt.get(option, values[0]) not in values:
            raise ModelError(f"{path}: {option} = {opt[option]} is not supported")
    if opt.get("max_relative_positions", 0) < -1:
        raise ModelError(f"{path}: max_relative_positions = -2 (ALiBi) is not supported")
    weights = _weights(path, checkpoint)
    try:
        arch = _architecture(opt, weights)
    except KeyError as error:
        raise ModelError(f"{path}: {error.args[0]} is missing") from error
    network = import_weights(str(path), arch, weights, _names(arch), r"emb_luts|generator\.weight")
    source, target = opennmt_text.vocabularies(path, opt, checkpoint["vocab"], options)
    return Model(network, source, target, Origin("opennmt", pair))


def save(model: Model, path: Path) -> Path:
    """Writes the checkpoint, its subword models, and a config for onmt_translate (returned)."""
    arch, weights = _as_opennmt(model.network)
    vocab, text_options = opennmt_text.export(model.source, model.target, path)
    if len(vocab["tgt"]) > len(model.target.pieces):  # <s> was added, as the start token
        start = model.target.ids[model.target.prefix[0]]
        for name in [name for name in weights if name.startswith("tables.")]:
            weights[name] = torch.cat([weights[name], weights[name][start, None]])
        weights["output_bias"] = torch.cat([weights["output_bias"], torch.tensor([-1e4])])
    for role in ("target", "output"):  # it wants tied tables under each of their names
        weights[f"tables.{role}"] = weights[f"tables.{arch.table_of(role)}"]
    theirs = export_weights(weights, _names(arch))
    generator = {name: theirs.pop(f"generator.{name}") for name in ("weight", "bias")}
    opt = _options(arch) | text_options | {"keepup_pair": list(model.origin.pair)}
    opt |= {"decoder_start_token": vocab["decoder_start_token"]}
    opt["share_vocab"] = arch.share_embeddings and (
        model.source.tokenizer == model.target.tokenizer
    )
    checkpoint = {"model": theirs, "generator": generator, "vocab": vocab}
    with path.open("wb") as file:
        torch.save(checkpoint | {"opt": argparse.Namespace(**opt)}, file)
    # Its default limit on length, 1.25 times the source's, cuts translations short.
    config = text_options | {"model": str(path.resolve()), "max_length_ratio": 0, "max_length": 620}
    config |= {"ban_unk_token": True, "tgt_file_prefix": bool(text_options.get("tgt_prefix"))}
    config_path = path.with_name(path.name + ".yaml")
    config_path.write_text(json.dumps(config, indent=1, ensure_ascii=False), "utf-8")
    return config_path


def _open(path: Path) -> dict[str, Any]:
    try:
        with torch.serialization.safe_globals([argparse.Namespace]):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError as error:
        raise ModelError(
            f"{path}: holds Python objects that keepup will not run; "
            "OpenNMT-py's convertv2_v3.py upgrades a version 2 checkpoint"
        ) from error
    except (RuntimeError, EOFError, OSError) as error:
        raise ModelError(f"{path}: cut off, or not a PyTorch checkpoint") from error
    if not (isinstance(checkpoint, dict) and {"opt", "vocab"} <= checkpoint.keys()):
        raise ModelError(f"{path}: not an OpenNMT-py checkpoint (it has no opt and vocab)")
    return checkpoint


def _weights(path: Path, checkpoint: dict[str, Any]) -> Weights:
    weights = dict(checkpoint.get("model", {}))
    for name, tensor in (checkpoint.get("generator") or {}).items():
        weights[f"generator.{name.removeprefix('0.')}"] = tensor
    if not weights:
        shards = list(path.parent.glob(f"{glob.escape(path.stem)}.*safetensors"))
        if not shards:
            raise ModelError(f"{path}: its weights, {path.stem}.safetensors, are missing")
        for shard in shards:
            try:
                weights |= safetensors.torch.load_file(shard)
            except safetensors.SafetensorError as error:
                raise ModelError(f"{shard}: cut off or damaged") from error
    return {name: w[:, 0] if name.endswith("pe.pe") else w for name, w in weights.items()}


def _architecture(opt: dict[str, Any], weights: Weights) -> Architecture:
    def layers(stack: str) -> int:
        return opt["layers"] if opt.get("layers", -1) > 0 else opt[f"{stack}_layers"]

    def has(name: str) -> bool:  # early v3 checkpoints have biases and no option that says so
        return their_name(f"encoder.layers.0.{name}", NAMES) in weights

    same = {ours: opt.get(theirs, default) for ours, theirs, default in SAME}
    width = len(weights["encoder.layer_norm.weight"])
    distance = opt.get("max_relative_positions", 0)
    positions: Positions = "relative" if distance > 0 else "rotary" if distance else "none"
    if same["buckets"]:
        positions = "buckets"
    if positions == "rotary" and "rotary_interleave" not in opt:  # up to 3.4.3 it always did
        same["rotary_interleaved"] = True
    if opt.get("position_encoding"):  # the stored table counts, whatever formula made it
        positions, distance = "absolute", len(weights[their_name("encoder.sinusoids", NAMES)])
    activation, gated = ACTIVATIONS[opt.get("pos_ffn_activation_fn", "relu")]
    return Architecture(
        **same,
        width=width,
        head_width=width // same["heads"],
        encoder_layers=layers("enc"),
        decoder_layers=layers("dec"),
        activation=activation,
        gated=gated,
        rms_norm=opt.get("layer_norm") == "rms",
        attention_bias=has("attention.query.bias"),
        feed_forward_bias=has("feed_forward.up.bias"),
        output_bias=True,
        scale_embeddings=positions == "absolute",
        positions=positions,
        max_distance=max(distance, 0),
        rotary_width=opt.get("rotary_dim") or width // same["heads"],
    )


def _options(arch: Architecture) -> dict[str, Any]:
    opt = {option: values[0] for option, values in SUPPORTED.items()}
    opt |= {theirs: getattr(arch, ours) for ours, theirs, _ in SAME}
    activations = {ours: theirs for theirs, ours in ACTIVATIONS.items()}
    distances = {"absolute": 0, "rotary": -1}
    sizes = ("word_vec", "src_word_vec", "tgt_word_vec", "hidden", "enc_hid", "dec_hid")
    return opt | {
        **{f"{size}_size": arch.width for size in sizes},
        "enc_layers": arch.encoder_layers,
        "dec_layers": arch.decoder_layers,
        "layer_norm": "rms" if arch.rms_norm else "standard",
        "pos_ffn_activation_fn": activations[arch.activation, arch.gated],
        "add_qkvbias": arch.attention_bias,
        "add_ffnbias": arch.feed_forward_bias,
        "position_encoding": arch.positions == "absolute",
        "max_relative_positions": distances.get(arch.positions, arch.max_distance),
        "rotary_dim": arch.rotary_width,
        # It reads these from the checkpoint too, and has no defaults for them there.
        "dropout": [0.1],
        "attention_dropout": [0.1],
        "dropout_steps": [0],
        "freeze_word_vecs_enc": False,
        "freeze_word_vecs_dec": False,
        "tensorboard_log_dir": "",
        "optim": "adam",
        "world_size": 1,
        "parallel_mode": "data_parallel",
        "gpu_ranks": [],
    }


def _as_opennmt(network: Transformer) -> tuple[Architecture, Weights]:
    """The same function, with T5's peculiarities folded into the weights."""
    arch = network.arch
    if arch.post_norm:
        raise ModelError("OpenNMT-py has no post-norm layers; export Marian with --huggingface")
    if (arch.activation, arch.gated) not in ACTIVATIONS.values() or (
        arch.heads * arch.head_width != arch.width
    ):
        raise ModelError("OpenNMT-py lacks this T5's activation or head size; use --huggingface")
    weights = {name: tensor.cpu() for name, tensor in network.state_dict().items()}
    for name, tensor in weights.items():
        if name.endswith("query.weight") and not arch.scale_attention:
            weights[name] = tensor * arch.head_width**0.5
        elif name == "decoder.norm.weight" and arch.scale_output:
            weights[name] = tensor * arch.width**-0.5
        elif name.endswith("sinusoids"):
            weights[name] = tensor[:, None]
    if arch.share_position_table:
        for stack, depth in (("encoder", arch.encoder_layers), ("decoder", arch.decoder_layers)):
            for layer in range(1, depth):
                table = weights[f"{stack}.position_tables.0"]
                weights[f"{stack}.position_tables.{layer}"] = table.clone()
    weights.setdefault("output_bias", torch.zeros(len(network.table("output"))))
    return dataclasses.replace(arch, share_position_table=False), weights


def _names(arch: Architecture) -> list[tuple[str, str]]:
    buckets = arch.positions == "buckets"
    table = "relative_attention_bias" if buckets else "relative_positions_embeddings"
    return [*NAMES, ("POSITIONS", table)]
