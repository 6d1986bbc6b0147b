"""Marian (OPUS-MT) models, as converted for Transformers."""

import copy
from pathlib import Path
from typing import Any

from langcodes import Language, tag_is_valid
from langcodes.registry_parser import parse_registry
from torch import Tensor

from trainer.engine.architecture import Activation, Architecture
from trainer.engine.positions import sinusoids
from trainer.engine.transformer import Transformer, Weights
from trainer.errors import ModelError
from trainer.formats.names import Rules, export_weights, import_weights
from trainer.model import Model
from trainer.settings import ModelOptions
from trainer.text.segmenters import Tokenizer
from trainer.text.vocabulary import Vocabulary

NAMES = [
    (r"tables\.source", "encoder.embed_tokens.weight"),
    (r"tables\.target", "decoder.embed_tokens.weight"),
    (r"tables\.output", "lm_head.weight"),
    (r"output_bias", "final_logits_bias"),
    (r"sinusoids", "embed_positions.weight"),
    (r"\.attention", ".self_attn"),
    (r"\.cross", ".encoder_attn"),
    (r"feed_forward\.up", "fc1"),
    (r"feed_forward\.down", "fc2"),
    (r"feed_forward_norm", "final_norm"),
    (r"_norm", "_layer_norm"),
    (r"\.(?=query|key|value)(\w)\w+\.", r".\1_proj."),
    (r"\.out\.", ".out_proj."),
    (r"coder\.norm", "coder.layer_norm"),
    (r"^(?=encoder|decoder)", "model."),
]
ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
}


def vocabularies(
    name: str, folder: Path, files: dict[str, Any], pair: tuple[str, str], options: ModelOptions
) -> tuple[Vocabulary, Vocabulary]:
    config, text = files["config.json"], files.get("tokenizer_config.json", {})
    own = [text.get("source_lang") or "", text.get("target_lang") or ""]
    if not all(map(_may_cover, own, pair, strict=True)):
        raise ModelError(f"{name} translates {'-'.join(own)}, not {'-'.join(pair)}")

    def side(model: str, vocabulary: str) -> Vocabulary:
        pieces = sorted(files[vocabulary], key=files[vocabulary].get)
        reserved = [p for p in pieces if p in ("</s>", "<unk>", "<pad>") or _is_language(p)]
        tokenizer = Tokenizer("sentencepiece", (folder / model).read_bytes())
        return Vocabulary(tokenizer, pieces, reserved, suffix=["</s>"])

    source = side("source.spm", "vocab.json")
    target = side(
        "target.spm", "target_vocab.json" if text.get("separate_vocabs") else "vocab.json"
    )
    forced = (options.target_prefix or "").split()
    target.prefix = [target.pieces[config["decoder_start_token_id"]], *forced]
    languages = [piece for piece in source.reserved if _is_language(piece)]
    if options.source_prefix is not None:
        source.prefix = options.source_prefix.split()
    elif f">>{pair[1]}<<" in languages:
        source.prefix = [f">>{pair[1]}<<"]
    elif len(fitting := [p for p in languages if language(p[2:-2]) == language(pair[1])]) == 1:
        source.prefix = fitting
    elif languages:
        choices = " ".join(languages[:12])
        raise ModelError(f"{name}: set loading.source_prefix to a language token: {choices}")
    return source, target


def model(name: str, config: dict[str, Any], weights: Weights) -> Transformer:
    for option in ("normalize_before", "normalize_embedding", "add_final_layer_norm"):
        if config.get(option):
            raise ModelError(f"{name}: {option} is not supported")
    arch = architecture(name, config)
    table = sinusoids(arch.max_distance, arch.width)
    weights = weights | {"final_logits_bias": weights["final_logits_bias"][0]}
    return network(name, arch, weights, table)


def network(name: str, arch: Architecture, weights: Weights, positions: Tensor) -> Transformer:
    """The table of `positions` is fixed, so most files leave it out."""
    fixed = {f"model.{stack}.embed_positions.weight": positions for stack in ("encoder", "decoder")}
    return import_weights(name, arch, fixed | weights, _names(arch), "embed_tokens|lm_head")


def architecture(name: str, config: dict[str, Any]) -> Architecture:
    for option in ("attention_heads", "ffn_dim"):
        if config[f"encoder_{option}"] != config[f"decoder_{option}"]:
            raise ModelError(f"{name}: encoder_{option} and decoder_{option} must be equal")
    if config["activation_function"] not in ACTIVATIONS:
        raise ModelError(f"{name}: activation {config['activation_function']} is not supported")
    return Architecture(
        width=config["d_model"],
        heads=config["encoder_attention_heads"],
        head_width=config["d_model"] // config["encoder_attention_heads"],
        inner_width=config["encoder_ffn_dim"],
        encoder_layers=config["encoder_layers"],
        decoder_layers=config["decoder_layers"],
        activation=ACTIVATIONS[config["activation_function"]],
        norm_eps=1e-5,
        post_norm=True,
        attention_bias=True,
        feed_forward_bias=True,
        output_bias=True,
        scale_embeddings=config.get("scale_embedding", False),
        share_embeddings=config.get("share_encoder_decoder_embeddings", True),
        tie_output=config.get("tie_word_embeddings", True),
        positions="absolute",
        max_distance=config["max_position_embeddings"],
    )


def export(model: Model) -> tuple[Weights, dict[str, Any]]:
    source, target = model.source, model.target
    files = copy.deepcopy(model.origin.files)
    sizes = {"vocab_size": len(source.pieces), "decoder_vocab_size": len(target.pieces)}
    files["config.json"] |= sizes
    files |= {"vocab.json": source.ids, "source.spm": source.tokenizer.model}
    files["target.spm"] = target.tokenizer.model
    if not model.network.arch.share_embeddings:  # then the two have grown apart
        files["target_vocab.json"] = target.ids
        files.setdefault("tokenizer_config.json", {})["separate_vocabs"] = True
    weights = export_weights(model.network.state_dict(), _names(model.network.arch))
    weights["final_logits_bias"] = weights["final_logits_bias"][None]
    return weights, files


def _names(arch: Architecture) -> Rules:
    return [(r"tables\.source", "model.shared.weight"), *NAMES] if arch.share_embeddings else NAMES


def language(code: str) -> str:
    """`fr` for fr, fra, fre and fra_Latn. A code that no standard has stays as it is."""
    return (tag_is_valid(code) and Language.get(code).language) or code


def _may_cover(own: str, asked: str) -> bool:
    """A model may be named after a group, such as "roa" or "ROMANCE", which we can't check."""
    own, asked = language(own), language(asked)
    registry = {entry["Subtag"]: entry for entry in parse_registry() if entry["Type"] == "language"}
    if own not in registry or registry[own].get("Scope") in ("collection", "special"):
        return True
    # Mandarin (cmn) is a kind of Chinese (zh), and either may be asked for by the other's name.
    wider = [registry.get(code, {}).get("Macrolanguage") for code in (own, asked)]
    return own == asked or asked == wider[0] or own == wider[1]


def _is_language(piece: str) -> bool:
    return piece.startswith(">>") and piece.endswith("<<")
