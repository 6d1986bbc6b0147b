"""A quantised twin of a network, for decoding on a CPU, where a step's time goes into reading them.

The layers are fp16, which changes next to nothing. In int8 they would round their inputs too, and
an output would depend on what else is in its batch. The output table is int8.
A rough twin has int8 layers too. It is for the memory's keys, which are rounded to bytes anyway.
"""

import threading
import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from trainer.engine.layers import Norm, Projection
from trainer.engine.transformer import Transformer

Product = Callable[[Tensor], Tensor]
AVAILABLE = "fbgemm" in torch.backends.quantized.supported_engines
NARROWEST = 256  # of a model; a smaller one stays in the cache anyway
LEVELS = 63  # seven bits, since AVX2 adds pairs of products in 16
EXACT = 8  # words
_BLOCK = 128
_OPS: Any = torch.ops.quantized  # each one's `op` skips checks that are made in Python
_twins: WeakKeyDictionary[Transformer, dict[bool, Transformer]] = WeakKeyDictionary()
_making = threading.Lock()


def twin(network: Transformer, rough: bool = False) -> Transformer:
    """Made at the first call, and whole before any thread sees it. `network` stays as it is."""
    made = _twins.setdefault(network, {})
    if rough not in made:
        with _making:
            if rough not in made:
                made[rough] = _quantised(network, rough)
    return made[rough]


def drop_twins(network: Transformer) -> None:
    """To be called when the weights change."""
    _twins.pop(network, None)


def drop_all_twins() -> None:
    """To make room. Each is made again when it is next needed."""
    _twins.clear()


@torch.no_grad()
def _quantised(network: Transformer, rough: bool) -> Transformer:
    shared = {id(weight): weight for weight in (*network.parameters(), *network.buffers())}
    copy = deepcopy(network, shared)
    for parts in map(vars, copy.modules()):
        parts |= parts["_parameters"] | parts["_modules"]  # plain attributes are quicker to find
        parts |= {name: _fused(p, rough) for name, p in parts.items() if isinstance(p, Projection)}
    *_, norm = (module for module in copy.decoder.modules() if isinstance(module, Norm))
    vars(copy)["logits"] = _output(copy.table("output"), copy.output_bias, norm.weight)
    return copy


def _fused(projection: Projection, rough: bool) -> Callable[[Tensor], Sequence[Tensor]]:
    layers = projection.layers
    biases: list[Tensor] = [layer.bias for layer in layers if layer.bias is not None]
    weight = torch.cat([layer.weight for layer in layers])  # a copy, since packing may change it
    product = (_in_int8 if rough else _in_fp16)(weight, torch.cat(biases) if biases else None)
    if len(layers) == 1:
        return lambda x: [product(x)]
    return lambda x: product(x).chunk(len(layers), 1)


def _in_fp16(weight: Tensor, bias: Tensor | None) -> Product:
    packed, product = _OPS.linear_prepack_fp16(weight, bias), _OPS.linear_dynamic_fp16.op
    return lambda x: product(x, packed)


def _output(table: Tensor, bias: Tensor | None, gains: Tensor) -> Product:
    """int8 only picks out the likely words, whose logits are then computed exactly."""
    roughly = _in_int8(table, bias, gains)

    def product(x: Tensor) -> Tensor:
        logits = roughly(x)
        likely = top(logits, EXACT)[1]
        exact = (table[likely] * x[:, None]).sum(2)
        return logits.scatter_(1, likely, exact if bias is None else exact + bias[likely])

    return product


def _in_int8(weight: Tensor, bias: Tensor | None, gains: Tensor | None = None) -> Product:
    """`gains` are those of the norm that the inputs come from."""
    gains = torch.ones(1) if gains is None else gains
    # A few inputs run far larger than the rest. The weights take on half of that (Xiao et al.).
    columns = weight[:512].square().mean(0).sqrt() / gains.abs().clamp(min=gains.abs().mean() / 20)
    balance = columns.sqrt().clamp(min=1e-6)
    weight = weight / balance
    steps = (torch.maximum(weight.amax(1), -weight.amin(1)) / LEVELS).clamp_(min=1e-12)
    whole, zeros = weight.div_(steps[:, None]).round_().to(torch.int8), 0 * steps.long()
    with warnings.catch_warnings(action="ignore"):  # torch means to move these to another package
        scaled = torch._make_per_channel_quantized_tensor(whole, steps.double(), zeros, 0)
    packed = _OPS.linear_prepack(scaled, None)

    def product(x: Tensor) -> Tensor:
        x = x * balance
        sizes = x.abs().amax(1, keepdim=True).clamp_(min=1e-12)  # the kernel scales all rows alike
        out = _OPS.linear_dynamic.op(x.div_(sizes), packed, False).mul_(sizes)
        return out if bias is None else out.add_(bias)

    return product


def top(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk`, several times quicker: the best lie in the best blocks, or in the ragged end."""
    (rows, words), device = logits.shape, logits.device
    whole = words // _BLOCK
    tops = logits[:, : whole * _BLOCK].unflatten(1, (whole, _BLOCK)).amax(2)
    blocks = tops.topk(min(count, whole)).indices[:, :, None]
    inside = (blocks * _BLOCK + torch.arange(_BLOCK, device=device)).flatten(1)
    end = torch.arange(whole * _BLOCK, words, device=device).expand(rows, -1)
    near = torch.cat([inside, end], 1)
    best, picks = logits.gather(1, near).topk(count)
    return best, near.gather(1, picks)
