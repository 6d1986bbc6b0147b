"""int8 copies of weights, for decoding on a CPU: a quarter to read, and twice the arithmetic."""

import warnings
from typing import Any

import torch
from torch import Tensor

AVAILABLE = "fbgemm" in torch.backends.quantized.supported_engines
NARROWEST = 256  # of a model; a smaller one stays in the cache anyway
LEVELS = 63  # seven bits, since AVX2 adds pairs of products in 16
EXACT = 8  # words
_BLOCK = 128
_OPS: Any = torch.ops.quantized


class Copy:
    """Of a linear layer, whose weight is [outputs, inputs]."""

    def __init__(self, weight: Tensor, bias: Tensor | None, gains: Tensor | None = None) -> None:
        """`gains` are those of the norm that the inputs come from."""
        self.bias = bias if bias is None else bias.detach()
        # An input that runs large has small weights. Meeting halfway spares both (Xiao et al.).
        sizes = weight[:512].square().mean(0).sqrt()
        if gains is not None:
            sizes /= gains.abs().clamp(min=gains.abs().mean() / 20)
        self.balance = sizes.sqrt().clamp(min=1e-6)
        weight = weight / self.balance
        steps = (torch.maximum(weight.amax(1), -weight.amin(1)) / LEVELS).clamp_(min=1e-12)
        whole = weight.div_(steps[:, None]).round_().to(torch.int8)
        with warnings.catch_warnings(action="ignore"):  # torch means to move these elsewhere
            zeros = torch.zeros(len(steps), dtype=torch.long)
            scaled = torch._make_per_channel_quantized_tensor(whole, steps.double(), zeros, 0)
        self.packed = _OPS.linear_prepack(scaled, None)

    def __call__(self, x: Tensor) -> Tensor:
        x = x * self.balance
        if x.shape[0] == 1:
            out = self._product(x)
        else:  # the kernel has one scale for all rows
            sizes = x.abs().amax(1, keepdim=True).clamp_(min=1e-12)
            out = self._product(x.div_(sizes)).mul_(sizes)
        return out if self.bias is None else out.add_(self.bias)

    def __deepcopy__(self, memo: object) -> None:
        """A model is copied to be changed."""

    def _product(self, x: Tensor) -> Tensor:
        return _OPS.linear_dynamic.op(x, self.packed, False)  # `op` skips checks made in Python


class OutputCopy(Copy):
    """Only picks out the likely words, whose logits are then computed exactly."""

    def __init__(self, weight: Tensor, bias: Tensor | None, gains: Tensor) -> None:
        super().__init__(weight, bias, gains)
        self.weight = weight.detach()

    def __call__(self, x: Tensor) -> Tensor:
        logits = self._product(x * self.balance)
        likely = top(logits if self.bias is None else logits.add_(self.bias), EXACT)[1]
        exact = (self.weight[likely] * x[:, None]).sum(2)
        return logits.scatter_(1, likely, exact if self.bias is None else exact + self.bias[likely])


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
