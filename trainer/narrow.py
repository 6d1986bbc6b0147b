"""Narrow copies of weights, for decoding on a CPU, where a step's time goes into reading them.

The layers' are fp16, which changes next to nothing. The output table's is int8, and only picks out
the likely words, whose logits are then computed exactly.
"""

import warnings
from typing import Any

import torch
from torch import Tensor

AVAILABLE = "fbgemm" in torch.backends.quantized.supported_engines
SMALLEST = 1 << 16  # weights in a matrix; smaller ones stay in the cache anyway
MOST_ROWS = 128  # with more, arithmetic is the limit, and fp16 gains nothing
EXACT = 8  # words
_BLOCK = 128
_OPS: Any = torch.ops.quantized


def prepare(matrix: Tensor, is_output: bool) -> None:
    """The copy hangs on the tensor, and `drop` must be called when that changes."""
    if "narrow" in vars(matrix) or matrix.numel() < SMALLEST:
        return
    if not is_output:
        vars(matrix)["narrow"] = False, _OPS.linear_prepack_fp16(matrix.detach().clone(), None)
        return
    # Seven bits, since AVX2 adds pairs of products in 16.
    steps = (matrix.detach().abs().amax(1).double() / 63).clamp(min=1e-12)
    with warnings.catch_warnings(action="ignore"):  # torch means to move these to another package
        whole = torch.quantize_per_channel(
            matrix.detach(), steps, (0 * steps).long(), 0, torch.qint8
        )
    vars(matrix)["narrow"] = True, _OPS.linear_prepack(whole, None)


def drop(matrix: Tensor) -> None:
    vars(matrix).pop("narrow", None)


def product(x: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor | None:
    """`linear`, or None where there is no narrow copy that would be quicker."""
    is_output, copy = vars(matrix).get("narrow", (False, None))
    if is_output:
        logits = _OPS.linear_dynamic(x, copy, False)
        likely = top(logits if bias is None else logits + bias, EXACT)[1]
        out = logits.scatter_(1, likely, (matrix[likely] @ x[:, :, None])[..., 0])
    elif copy is not None and x.shape[0] <= MOST_ROWS:
        out = _OPS.linear_dynamic_fp16.default(x, copy)
    else:
        return None
    return out if bias is None else out.add_(bias)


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
