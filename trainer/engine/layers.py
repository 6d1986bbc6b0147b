"""The blocks of a Transformer, on packed tokens. Weights start empty: they are always loaded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainer.engine import sparse
from trainer.engine.architecture import Architecture
from trainer.engine.cache import KVCache
from trainer.engine.packing import Grid
from trainer.engine.positions import rotate

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
}
HAS_ONEDNN = torch.backends.mkldnn.is_available()
LARGE, FEW_ROWS = 512 * 512, 256  # weights in a matrix; tokens
SPARSE_BELOW = 0.2  # share of active units under which skipping the rest is faster


def empty(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape))


def dropped(x: Tensor, share: float) -> Tensor:
    return F.dropout(x, share) if share else x  # a decoding step would call it 25 times


def lowered(x: Tensor) -> Tensor:
    """Once, where autocast would convert it for each of its uses."""
    return x.bfloat16() if torch.is_autocast_enabled("cpu" if x.is_cpu else "cuda") else x


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # On few rows, up to twice as fast as torch's own choice; but each call costs 20 µs more.
    suits_onednn = HAS_ONEDNN and weight.numel() >= LARGE and x.shape[0] <= FEW_ROWS
    if not (suits_onednn and sparse.pays(x)):
        return F.linear(x, weight, bias)
    return (_OneDnn.apply if torch.is_grad_enabled() else _OneDnn.product)(x, weight, bias)


class _OneDnn(torch.autograd.Function):
    @staticmethod
    def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.has_bias = bias is not None
        ctx.save_for_backward(x, weight)
        return _OneDnn.product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        return _OneDnn.product(grad, weight.T), grad.T @ x, grad.sum(0) if ctx.has_bias else None


class Linear(nn.Module):
    """Only the weights; a Projection applies them."""

    def __init__(self, inputs: int, outputs: int, bias: bool) -> None:
        super().__init__()
        self.weight = empty(outputs, inputs)
        self.bias = empty(outputs) if bias else None


class Projection:
    """Linear layers that take the same input. A quantised network does them as one product."""

    def __init__(self, *layers: Linear) -> None:
        self.layers = layers

    def __call__(self, x: Tensor) -> Sequence[Tensor]:
        return [linear(x, layer.weight, layer.bias) for layer in self.layers]


class Norm(nn.Module):
    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.eps, self._eps = arch.norm_eps, torch.tensor(arch.norm_eps)
        self.weight = empty(arch.width)
        self.bias = None if arch.rms_norm else empty(arch.width)

    def __call__(self, x: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        if bias is not None:
            return F.layer_norm(x, weight.shape, weight, bias, self.eps)
        if torch.is_grad_enabled() or not x.is_cpu:
            return torch.rms_norm(x, weight.shape, weight, self.eps)
        # The same in fewer calls: a CPU's rms_norm makes eight, and a decoding step has 19 norms.
        size = torch.linalg.vector_norm(x, dim=1, keepdim=True)
        return (x * weight).mul_(
            torch.addcmul(self._eps, size, size, value=1 / x.shape[1]).rsqrt_()
        )


class FeedForward(nn.Module):
    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        bias = arch.feed_forward_bias
        self.activation = arch.activation
        self.up = Linear(arch.width, arch.inner_width, bias)
        self.gate = Linear(arch.width, arch.inner_width, bias) if arch.gated else None
        # A row for each unit, so that the active ones can be picked out.
        self.down = empty(arch.inner_width, arch.width)
        self.down_bias = empty(arch.width) if bias else None
        self.inward = Projection(*filter(None, (self.up, self.gate)))

    def __call__(self, x: Tensor, dropout: float) -> Tensor:
        out = self._project(x, dropout)
        return out if self.down_bias is None else out + self.down_bias

    def _project(self, x: Tensor, dropout: float) -> Tensor:
        inner, *gates = self.inward(x)
        if self.activation == "relu" and not gates and sparse.pays(x):
            active = sparse.Pattern.of(inner.detach().relu().bool())  # quicker than `inner > 0`
            if len(active.cells) < SPARSE_BELOW * inner.numel():
                values = inner.detach().take(active.cells)
                if not torch.is_grad_enabled():
                    return active.times(dropped(values, dropout), self.down)
                values = sparse.LinearCells.apply(values, active, x, self.up.weight, self.up.bias)
                return sparse.Product.apply(dropped(values, dropout), active, self.down)
        inner = ACTIVATIONS[self.activation](inner)
        return dropped(inner * gates[0] if gates else inner, dropout) @ self.down


@dataclass
class AttentionMask:
    """What the queries of one pass may see. Where all rows are alike, a tensor has only one."""

    grid: Grid  # of the queries
    positions: Tensor  # [rows, queries]
    bias: Tensor  # added to the scores; broadcasts to [rows, heads, queries, keys]
    offsets: Tensor | None = None  # [rows, queries, keys, head_width], added to keys and values
    visible: sparse.Pattern | None = None  # the open cells, where it pays to read no others


class Attention(nn.Module):
    def __init__(self, arch: Architecture, cross: bool) -> None:
        super().__init__()
        self.arch = arch
        inner, bias = arch.heads * arch.head_width, arch.attention_bias
        self.query, self.key, self.value = (Linear(arch.width, inner, bias) for _ in range(3))
        self.out = Linear(inner, arch.width, bias)
        self.inward = Projection(self.query, *(() if cross else (self.key, self.value)))
        self.outward = Projection(self.out)
        if cross:
            self.of_source = Projection(self.key, self.value)

    def source_cache(self, source: Tensor, grid: Grid) -> KVCache:
        return KVCache(*self._heads(self.of_source(source), grid))

    def to_source(self, x: Tensor, mask: AttentionMask, source: KVCache, dropout: float) -> Tensor:
        return self._attend(self._heads(self.inward(x), mask.grid)[0], source, mask, dropout)

    def to_self(
        self, x: Tensor, mask: AttentionMask, past: KVCache | None, dropout: float
    ) -> Tensor:
        queries, keys, values = self._heads(self.inward(x), mask.grid)
        if self.arch.positions == "rotary":
            queries, keys = (rotate(self.arch, each, mask.positions) for each in (queries, keys))
        if past is not None:
            past.write(mask.positions, keys, values)
        return self._attend(queries, past or KVCache(keys, values), mask, dropout)

    def _heads(self, parts: Sequence[Tensor], grid: Grid) -> list[Tensor]:
        """Each [tokens, heads * head_width] -> [rows, heads, length, head_width]"""
        return [grid.pad(x, self.arch.heads).transpose(1, 2) for x in parts]

    def _attend(
        self, queries: Tensor, cache: KVCache, mask: AttentionMask, dropout: float
    ) -> Tensor:
        scale = self.arch.head_width**-0.5 if self.arch.scale_attention else 1.0
        (keys, values), bias, offsets = cache, mask.bias, mask.offsets
        if offsets is not None:  # Shaw et al.
            queries = queries * scale
            scores = queries @ keys.mT + torch.einsum("bhqd,bqkd->bhqk", queries, offsets)
            weights = dropped((scores + bias).softmax(-1), dropout)
            mixed = weights @ values + torch.einsum("bhqk,bqkd->bhqd", weights, offsets)
        elif mask.visible is not None:
            mixed = sparse.attention(mask.visible, queries * scale, keys, values, bias)
        else:
            mixed = F.scaled_dot_product_attention(
                queries, keys, values, bias, dropout, scale=scale
            )
        return self.outward(mask.grid.unpad(mixed.transpose(1, 2)))[0]


class Layer(nn.Module):
    def __init__(self, arch: Architecture, decoder: bool) -> None:
        super().__init__()
        self.post_norm = arch.post_norm
        self.attention, self.attention_norm = Attention(arch, False), Norm(arch)
        if decoder:
            self.cross, self.cross_norm = Attention(arch, True), Norm(arch)
        self.feed_forward, self.feed_forward_norm = FeedForward(arch), Norm(arch)

    def __call__(
        self,
        x: Tensor,
        mask: AttentionMask,
        past: KVCache | None,
        source: tuple[AttentionMask, KVCache] | None,
        dropout: float,
    ) -> tuple[Tensor, Tensor]:
        """The feed-forward block's input and the layer's output, both [tokens, width]."""
        _, x = self._add(x, self.attention_norm, dropout, self.attention.to_self, mask, past)
        if source is not None:
            _, x = self._add(x, self.cross_norm, dropout, self.cross.to_source, *source)
        return self._add(x, self.feed_forward_norm, dropout, self.feed_forward)

    def _add(
        self, x: Tensor, norm: Norm, dropout: float, block: Callable[..., Tensor], *args: object
    ) -> tuple[Tensor, Tensor]:
        """A block's input, and `x` with the block's output added."""
        inputs = lowered(x if self.post_norm else norm(x))
        x = x + dropped(block(inputs, *args, dropout), dropout)
        return inputs, norm(x) if self.post_norm else x
