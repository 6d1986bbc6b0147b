"""Renaming weights between our model and a format, by one table for both directions."""

import re
from collections.abc import Mapping

from torch import Tensor

from trainer.engine.architecture import Architecture
from trainer.engine.transformer import Transformer, Weights, weight_names
from trainer.errors import ModelError

Rules = list[tuple[str, str]]  # regular expressions on our names, applied in order


def their_name(name: str, rules: Rules) -> str:
    name = re.sub(r"\.down$", ".down.weight", name).replace(".down_bias", ".down.bias")
    for pattern, replacement in rules:
        name = re.sub(pattern, replacement, name)
    return name


def _oriented(name: str, tensor: Tensor) -> Tensor:
    """We keep the feed-forward's last matrix transposed."""
    return tensor.T if name.endswith(".down") else tensor


def import_weights(
    place: str, arch: Architecture, theirs: Mapping[str, Tensor], rules: Rules, copies: str
) -> Transformer:
    """`copies` matches names that may be left over, being tied to a weight that we took."""
    names = {name: their_name(name, rules) for name in weight_names(arch)}
    # A file may keep a shared table under any one of the names that are tied to it.
    tied = [name for name in theirs if "embed_tokens" in name]
    if arch.share_embeddings and names["tables.source"] not in theirs and tied:
        names["tables.source"] = tied[0]
    if missing := [name for name in names.values() if name not in theirs]:
        raise ModelError(f"{place}: the weight {missing[0]} is missing")
    if extra := [n for n in theirs if n not in names.values() and not re.search(copies, n)]:
        raise ModelError(f"{place}: keepup's model has no place for the weight {extra[0]}")
    if broken := [name for name in names.values() if not theirs[name].float().sum().isfinite()]:
        raise ModelError(f"{place}: the weight {broken[0]} is not finite")
    try:
        return Transformer(arch, {ours: _oriented(ours, theirs[n]) for ours, n in names.items()})
    except RuntimeError as error:
        cause = str(error).splitlines()[-1].strip()
        raise ModelError(f"{place}: weights and options disagree: {cause}") from error


def export_weights(weights: Weights, rules: Rules) -> Weights:
    return {
        their_name(name, rules): _oriented(name, tensor).cpu().contiguous()
        for name, tensor in weights.items()
    }
