"""The blocks of a Transformer, on packed tokens. Weights start empty: they are always loaded."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainer import narrow, sparse
from trainer.architecture import Architecture
from trainer.packing import Layout
from trainer.positions import rotate

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
}
HAS_ONEDNN = torch.backends.mkldnn.is_available()
SPARSE_BELOW = 0.2  # share of active units under which skipping the rest is faster


def empty(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape))


def dropped(x: Tensor, share: float) -> Tensor:
    return F.dropout(x, share) if share else x  # a decoding step would call it 25 times


def lowered(x: Tensor) -> Tensor:
    """Once, where autocast would convert it for each of its uses."""
    return x.bfloat16() if torch.is_autocast_enabled("cpu" if x.is_cpu else "cuda") else x


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if HAS_ONEDNN and torch.is_inference_mode_enabled() and sparse.pays(x) and len(x) <= 512:
        # On few rows, up to twice as fast as torch's own choice.
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return F.linear(x, weight, bias)


class Block(nn.Module):
    """A module without the machinery of attributes, which would be a fifth of a decoding step."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        vars(self)[name] = value


class Linear(Block):
    def __init__(self, inputs: int, outputs: int, bias: bool) -> None:
        super().__init__()
        self.weight = empty(outputs, inputs)
        self.bias = empty(outputs) if bias else None

    def __call__(self, x: Tensor) -> Tensor:
        if copy := narrow.copy_of(self.weight):
            return copy(x)
        return linear(x, self.weight, self.bias)


class Norm(Block):
    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.eps = arch.norm_eps
        self.weight = empty(arch.width)
        self.bias = None if arch.rms_norm else empty(arch.width)

    def __call__(self, x: Tensor) -> Tensor:
        if self.bias is None:
            return torch.rms_norm(x, x.shape[-1:], self.weight, self.eps)
        return F.layer_norm(x, self.weight.shape, self.weight, self.bias, self.eps)


class FeedForward(Block):
    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        bias = arch.feed_forward_bias
        self.activation = arch.activation
        self.up = Linear(arch.width, arch.inner_width, bias)
        self.gate = Linear(arch.width, arch.inner_width, bias) if arch.gated else None
        # A row for each unit, so that the active ones can be picked out.
        self.down = empty(arch.inner_width, arch.width)
        self.down_bias = empty(arch.width) if bias else None

    def forward(self, x: Tensor, dropout: float) -> Tensor:
        out = self._project(x, self.up(x), dropout)
        return out if self.down_bias is None else out + self.down_bias

    def _project(self, x: Tensor, inner: Tensor, dropout: float) -> Tensor:
        if self.activation == "relu" and self.gate is None and sparse.pays(x):
            cells = sparse.cells_above(inner, 0)
            if len(cells) < SPARSE_BELOW * inner.numel():
                active = sparse.Pattern(cells, *inner.shape)
                values = inner.detach().take(cells)
                if not torch.is_grad_enabled():
                    return active.times(dropped(values, dropout), self.down)
                values = sparse.LinearCells.apply(values, active, x, self.up.weight, self.up.bias)
                return sparse.Product.apply(dropped(values, dropout), active, self.down)
        inner = ACTIVATIONS[self.activation](inner)
        if self.gate is not None:
            inner = inner * self.gate(x)
        return dropped(inner, dropout) @ self.down


@dataclass
class Memory:
    """The keys and values that one layer attends to, each [rows, heads, length, head_width]."""

    keys: Tensor
    values: Tensor

    def select(self, rows: Tensor) -> "Memory":
        return Memory(self.keys.index_select(0, rows), self.values.index_select(0, rows))

    def extend(self, new: "Memory", sight: "Sight") -> "Memory":
        """Stores one step's entries, and returns all that the step may look at."""
        span = sight.mask.shape[-1]
        if span > self.keys.shape[2]:  # make room for several steps, to copy less often
            room = (0, 0, 0, span - self.keys.shape[2] + 15)
            self.keys, self.values = (
                F.pad(old.to(new.keys.dtype), room) for old in (self.keys, self.values)
            )
        keys = self.keys.index_copy_(2, sight.positions, new.keys)
        values = self.values.index_copy_(2, sight.positions, new.values)
        return Memory(keys.narrow(2, 0, span), values.narrow(2, 0, span))


@dataclass
class Sight:
    """What the queries of one pass may see."""

    layout: Layout  # of the queries
    positions: Tensor  # [queries]
    mask: Tensor  # added to the scores; broadcasts to [rows, heads, queries, keys]
    offsets: Tensor | None = None  # [queries, keys, head_width], added to keys and values


class Attention(Block):
    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.arch = arch
        inner, bias = arch.heads * arch.head_width, arch.attention_bias
        self.query, self.key, self.value = (Linear(arch.width, inner, bias) for _ in range(3))
        self.out = Linear(inner, arch.width, bias)

    def remember(self, x: Tensor, layout: Layout) -> Memory:
        return Memory(self._heads(self.key(x), layout), self._heads(self.value(x), layout))

    def to_source(self, x: Tensor, sight: Sight, source: Memory, dropout: float) -> Tensor:
        return self._attend(self._heads(self.query(x), sight.layout), source, sight, dropout)

    def to_self(self, x: Tensor, sight: Sight, past: Memory | None, dropout: float) -> Tensor:
        queries, memory = self._heads(self.query(x), sight.layout), self.remember(x, sight.layout)
        if self.arch.positions == "rotary":
            queries = rotate(self.arch, queries, sight.positions)
            memory.keys = rotate(self.arch, memory.keys, sight.positions)
        if past is not None:
            memory = past.extend(memory, sight)
        return self._attend(queries, memory, sight, dropout)

    def _heads(self, x: Tensor, layout: Layout) -> Tensor:
        """[tokens, heads * head_width] -> [rows, heads, length, head_width]"""
        return layout.pad(x, self.arch.heads).transpose(1, 2)

    def _attend(self, queries: Tensor, memory: Memory, sight: Sight, dropout: float) -> Tensor:
        scale = self.arch.head_width**-0.5 if self.arch.scale_attention else 1.0
        keys, values, offsets = memory.keys, memory.values, sight.offsets
        # On a CPU, the fused kernel is the slower for a step of many sentences.
        if offsets is None and not (sight.layout.length == 1 < len(keys) and sparse.pays(keys)):
            mixed = F.scaled_dot_product_attention(
                queries, keys, values, sight.mask, dropout, scale=scale
            )
        else:
            queries = queries * scale
            scores = queries @ keys.mT + sight.mask
            if offsets is not None:  # Shaw et al.
                scores = scores + torch.einsum("bhqd,qkd->bhqk", queries, offsets)
            weights = dropped(scores.softmax(-1), dropout)
            mixed = weights @ values
            if offsets is not None:
                mixed = mixed + torch.einsum("bhqk,qkd->bhqd", weights, offsets)
        return self.out(sight.layout.unpad(mixed.transpose(1, 2)))


class Layer(Block):
    def __init__(self, arch: Architecture, decoder: bool) -> None:
        super().__init__()
        self.post_norm = arch.post_norm
        self.attention, self.attention_norm = Attention(arch), Norm(arch)
        if decoder:
            self.cross, self.cross_norm = Attention(arch), Norm(arch)
        self.feed_forward, self.feed_forward_norm = FeedForward(arch), Norm(arch)

    def __call__(
        self,
        x: Tensor,
        sight: Sight,
        past: Memory | None,
        source: tuple[Sight, Memory] | None,
        dropout: float,
    ) -> Tensor:
        x = self._add(x, self.attention_norm, dropout, self.attention.to_self, sight, past)
        if source is not None:
            x = self._add(x, self.cross_norm, dropout, self.cross.to_source, *source)
        return self._add(x, self.feed_forward_norm, dropout, self.feed_forward)

    def _add(
        self, x: Tensor, norm: Norm, dropout: float, block: Callable[..., Tensor], *args: object
    ) -> Tensor:
        change = block(lowered(x if self.post_norm else norm(x)), *args, dropout)
        x = x + dropped(change, dropout)
        return norm(x) if self.post_norm else x
