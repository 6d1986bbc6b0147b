"""The blocks of a Transformer, on packed tokens. Weights start empty: they are always loaded."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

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


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if torch.is_inference_mode_enabled() and sparse.pays(x):
        if (out := narrow.product(x, weight, bias)) is not None:
            return out
        if len(x) <= 512 and HAS_ONEDNN:  # on few rows, up to twice as fast as torch's own choice
            return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return F.linear(x, weight, bias)


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, bias: bool) -> None:
        super().__init__()
        self.weight = empty(outputs, inputs)
        self.bias = empty(outputs) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)

    __call__ = forward  # past the machinery of hooks, which is a tenth of a decoding step


class Norm(nn.Module):
    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.eps = arch.norm_eps
        self.weight = empty(arch.width)
        self.bias = None if arch.rms_norm else empty(arch.width)

    def forward(self, x: Tensor) -> Tensor:
        if self.bias is None:
            return torch.rms_norm(x, x.shape[-1:], self.weight, self.eps)
        return F.layer_norm(x, self.weight.shape, self.weight, self.bias, self.eps)

    __call__ = forward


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

    def extend(self, new: "Memory", step: int) -> "Memory":
        """Stores one step's entries, and returns all so far."""
        if step == self.keys.shape[2]:  # make room for several steps, to copy less often
            self.keys, self.values = (
                F.pad(old.to(new.keys.dtype), (0, 0, 0, 16)) for old in (self.keys, self.values)
            )
        self.keys[:, :, step : step + 1], self.values[:, :, step : step + 1] = new.keys, new.values
        return Memory(self.keys[:, :, : step + 1], self.values[:, :, : step + 1])


@dataclass
class Sight:
    """What the queries of one pass may see."""

    layout: Layout  # of the queries
    mask: Tensor  # 0 or -inf; broadcasts to [rows, heads, queries, keys]
    step: int = 0  # position of the first query
    table_rows: Tensor | None = None  # [queries, keys], into a position table


class Attention(nn.Module):
    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.arch = arch
        inner, bias = arch.heads * arch.head_width, arch.attention_bias
        self.query, self.key, self.value = (Linear(arch.width, inner, bias) for _ in range(3))
        self.out = Linear(inner, arch.width, bias)

    def remember(self, x: Tensor, layout: Layout) -> Memory:
        return Memory(self._heads(self.key(x), layout), self._heads(self.value(x), layout))

    def to_source(self, x: Tensor, sight: Sight, source: Memory, dropout: float) -> Tensor:
        return self._attend(self._heads(self.query(x), sight.layout), source, sight, None, dropout)

    def to_self(
        self, x: Tensor, sight: Sight, table: Tensor | None, past: Memory | None, dropout: float
    ) -> Tensor:
        queries, memory = self._heads(self.query(x), sight.layout), self.remember(x, sight.layout)
        if self.arch.positions == "rotary":
            queries = rotate(self.arch, queries, sight.step)
            memory.keys = rotate(self.arch, memory.keys, sight.step)
        if past is not None:
            memory = past.extend(memory, sight.step)
        return self._attend(queries, memory, sight, table, dropout)

    def _heads(self, x: Tensor, layout: Layout) -> Tensor:
        """[tokens, heads * head_width] -> [rows, heads, length, head_width]"""
        return layout.pad(x).unflatten(2, (self.arch.heads, -1)).transpose(1, 2)

    def _attend(
        self, queries: Tensor, memory: Memory, sight: Sight, table: Tensor | None, dropout: float
    ) -> Tensor:
        scale = self.arch.head_width**-0.5 if self.arch.scale_attention else 1.0
        bias, offsets = sight.mask, None
        if table is not None and sight.table_rows is not None:
            # Not table[rows], whose gradient adds up in no fixed order.
            entries = F.embedding(sight.table_rows, table)
            if self.arch.positions == "buckets":  # [queries, keys, heads]
                learned = entries.permute(2, 0, 1)[None]
            else:  # [queries, keys, head_width], added to keys and to values (Shaw et al.)
                offsets = entries
                learned = torch.einsum("bhqd,qkd->bhqk", queries * scale, offsets)
            bias = bias + learned
        if offsets is None:
            mixed = F.scaled_dot_product_attention(
                queries, memory.keys, memory.values, bias, dropout, scale=scale
            )
        else:
            weights = dropped((queries * scale @ memory.keys.mT + bias).softmax(-1), dropout)
            mixed = weights @ memory.values + torch.einsum("bhqk,qkd->bhqd", weights, offsets)
        return self.out(sight.layout.unpad(mixed.transpose(1, 2)))


class Layer(nn.Module):
    def __init__(self, arch: Architecture, decoder: bool) -> None:
        super().__init__()
        self.post_norm = arch.post_norm
        self.attention, self.attention_norm = Attention(arch), Norm(arch)
        if decoder:
            self.cross, self.cross_norm = Attention(arch), Norm(arch)
        self.feed_forward, self.feed_forward_norm = FeedForward(arch), Norm(arch)

    def forward(
        self,
        x: Tensor,
        sight: Sight,
        table: Tensor | None,
        past: Memory | None,
        source: tuple[Sight, Memory] | None,
        dropout: float,
    ) -> Tensor:
        def residual(x: Tensor, norm: Norm, block: Callable[..., Tensor], *args: object) -> Tensor:
            x = x + dropped(block(x if self.post_norm else norm(x), *args, dropout), dropout)
            return norm(x) if self.post_norm else x

        x = residual(x, self.attention_norm, self.attention.to_self, sight, table, past)
        if source is not None:
            x = residual(x, self.cross_norm, self.cross.to_source, *source)
        return residual(x, self.feed_forward_norm, self.feed_forward)
