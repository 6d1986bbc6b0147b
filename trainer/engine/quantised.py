"""Narrow copies of weights, for decoding on a CPU, where a step's time goes into reading them.

The layers' are fp16, which changes next to nothing. In int8 they would round their inputs too, and
an output would depend on what else is in its batch. The output table's copy is int8.
"""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Product = Callable[[Tensor], Tensor]
AVAILABLE = "fbgemm" in torch.backends.quantized.supported_engines
NARROWEST = 256  # of a model; a smaller one stays in the cache anyway
LEVELS = 63  # seven bits, since AVX2 adds pairs of products in 16
EXACT = 8  # words
_BLOCK = 128
_OPS: Any = torch.ops.quantized  # each one's `op` skips checks that are made in Python


def of_layer(weight: Tensor, bias: Tensor | None) -> Product:
    """It may change `weight`."""
    packed = _OPS.linear_prepack_fp16(weight, bias)
    return lambda x: _OPS.linear_dynamic_fp16.op(x, packed)


def of_output(table: Tensor, bias: Tensor | None, gains: Tensor) -> Product:
    """int8 only picks out the likely words, whose logits are then computed exactly."""
    roughly = _in_int8(table, gains)

    def product(x: Tensor) -> Tensor:
        logits = roughly(x) if bias is None else roughly(x).add_(bias)
        likely = top(logits, EXACT)[1]
        exact = (table[likely] * x[:, None]).sum(2)
        return logits.scatter_(1, likely, exact if bias is None else exact + bias[likely])

    return product


def _in_int8(weight: Tensor, gains: Tensor) -> Product:
    """`gains` are those of the norm that the inputs come from."""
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
        return _OPS.linear_dynamic.op(x.div_(sizes), packed, False).mul_(sizes)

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
