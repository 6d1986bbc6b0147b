"""The one encoder-decoder that every checkpoint format maps onto."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainer.engine import quantised, sparse
from trainer.engine.architecture import Architecture, Role
from trainer.engine.layers import (
    AttentionMask,
    KVCache,
    Layer,
    Norm,
    Projection,
    dropped,
    empty,
    linear,
    lowered,
)
from trainer.engine.packing import Ids, Layout, Packed, pack
from trainer.engine.positions import table_rows

Weights = dict[str, Tensor]
MANY = 8  # sentences


def _mask(visible: Tensor) -> Tensor:
    return lowered(torch.where(visible, 0.0, -torch.inf))


@dataclass
class Encoded:
    """Source sentences, as the decoder's layers see them."""

    mask: Tensor  # [rows, 1, 1, length]
    memories: list[KVCache]

    def select(self, rows: Tensor) -> "Encoded":
        return Encoded(self.mask[rows], [memory.select(rows) for memory in self.memories])


@dataclass
class DecoderCache:
    """What the decoder's layers keep of the earlier steps of a search."""

    memories: list[KVCache]
    step: Tensor  # [1]; a tensor, so that a recorded step can be replayed at the next position
    span: int = 0  # positions to look at: all up to `step`, and any number after it


class Stack(nn.Module):
    def __init__(self, arch: Architecture, depth: int, decoder: bool) -> None:
        super().__init__()
        self.arch, self.causal = arch, decoder
        self.layers = nn.ModuleList(Layer(arch, decoder) for _ in range(depth))
        self.norm = nn.Identity() if arch.post_norm else Norm(arch)
        if arch.positions == "absolute":
            self.sinusoids = nn.Buffer(torch.empty(arch.max_distance, arch.width))
        shape = {
            "buckets": (arch.buckets, arch.heads),
            "relative": (2 * arch.max_distance + 1, arch.head_width),
        }.get(arch.positions)
        count = 1 if arch.share_position_table else depth
        self.position_tables = nn.ParameterList(empty(*shape) for _ in range(count) if shape)

    def forward(
        self,
        x: Tensor,
        layout: Layout,
        dropout: float = 0.0,
        source: tuple[Encoded, Layout] | None = None,
        said: DecoderCache | None = None,
    ) -> Tensor:
        """Embeddings to states, both [tokens, width]."""
        arch = self.arch
        keys = torch.arange(said.span if said else layout.length, device=x.device)
        queries = said.step if said else keys
        if arch.scale_embeddings:
            x = x * arch.width**0.5
        if arch.positions == "absolute":
            x = x + self.sinusoids[said.step if said else layout.cells % layout.length]
        sights = self._sights(layout, queries, keys, said is not None)
        across = source and self._sight(source[1], queries, source[0].mask, said is not None)
        x = dropped(x, dropout)
        for i, layer in enumerate(self.layers):
            cross = source and (across, source[0].memories[i])
            x = layer(x, sights[i % len(sights)], said and said.memories[i], cross, dropout)
        return self.norm(x)

    def _sights(
        self, layout: Layout, queries: Tensor, keys: Tensor, step: bool
    ) -> list[AttentionMask]:
        """One for each position table."""
        distance = keys - queries[:, None]  # [queries, keys]
        mask = _mask((distance <= 0)[None, None] if self.causal else layout.filled[:, None, None])
        sight = self._sight(layout, queries, mask, step)
        if not self.position_tables:
            return [sight]
        rows = table_rows(self.arch, distance, self.causal)
        # Not table[rows], whose gradient adds up in no fixed order.
        learned = [F.embedding(rows, table) for table in self.position_tables]
        if self.arch.positions == "relative":
            return [replace(sight, offsets=offsets) for offsets in learned]
        biases = (bias.permute(2, 0, 1).contiguous() for bias in learned)  # [heads, queries, keys]
        return [replace(sight, mask=lowered(mask + bias)) for bias in biases]

    def _sight(self, layout: Layout, queries: Tensor, mask: Tensor, step: bool) -> AttentionMask:
        """A step of many sentences on a CPU is bound by reading keys, half of them padding."""
        if not (step and layout.length == 1 and layout.rows >= MANY and sparse.pays(mask)):
            return AttentionMask(layout, queries, mask)
        visible = (mask[:, :, 0] == 0) & layout.filled[:, :, None]  # [rows, 1, keys]
        cells = sparse.cells_above(visible.expand(-1, self.arch.heads, -1), 0)
        seen = sparse.Pattern(cells, layout.rows * self.arch.heads, mask.shape[3])
        seen.columns = cells  # each row and head has keys of its own
        return AttentionMask(layout, queries, mask, seen=seen)


class Transformer(nn.Module):
    def __init__(self, arch: Architecture, weights: Weights) -> None:
        super().__init__()
        self.arch = arch
        self.encoder = Stack(arch, arch.encoder_layers, decoder=False)
        self.decoder = Stack(arch, arch.decoder_layers, decoder=True)
        self.tables = nn.ParameterDict()
        for role in ("source", "target", "output"):
            if arch.table_of(role) == role:
                self.tables[role] = empty(len(weights.get(f"tables.{role}", ())), arch.width)
        self.output_bias = empty(len(self.table("output"))) if arch.output_bias else None
        self._output_copy: quantised.Product | None = None
        # Copied into fresh memory: alignment decides the order of sums, and so the last bits.
        if weights:
            self.load_state_dict(weights)

    @property
    def device(self) -> torch.device:
        return self.table("source").device

    def table(self, role: Role) -> nn.Parameter:
        """[vocabulary, width]"""
        return self.tables[self.arch.table_of(role)]

    @torch.no_grad()
    def typical_weight(self) -> float:
        """The median, over the layers' matrices, of their root mean square."""
        layers = [*self.encoder.layers.parameters(), *self.decoder.layers.parameters()]
        return float(
            torch.stack([w.square().mean() for w in layers if w.ndim == 2]).median().sqrt()
        )

    @torch.no_grad()
    def set_narrow(self, wanted: bool) -> None:
        """Makes the copies that decoding reads, or drops them before the weights change."""
        if wanted == (self._output_copy is not None):
            return
        for part in (part for module in self.modules() for part in vars(module).values()):
            if isinstance(part, Projection):
                part.set_narrow(wanted)
        *_, norm = (module for module in self.decoder.modules() if isinstance(module, Norm))
        output = self.table("output"), self.output_bias, norm.weight
        self._output_copy = quantised.of_output(*output) if wanted else None

    def encode(self, sources: Packed, dropout: float = 0.0) -> Encoded:
        tokens, layout = sources
        states = lowered(self.encoder(self._embed(tokens, "source"), layout, dropout))
        layers = cast(list[Layer], self.decoder.layers)
        memories = [layer.cross.remember(states, layout) for layer in layers]
        return Encoded(_mask(layout.filled[:, None, None]), memories)

    def decode(
        self,
        tokens: Tensor,
        layout: Layout,
        source: tuple[Encoded, Layout],
        dropout: float = 0.0,
        said: DecoderCache | None = None,
    ) -> Tensor:
        """[tokens] -> [tokens, width]. `source` lays the same tokens out by source sentence."""
        states = self.decoder(self._embed(tokens, "target"), layout, dropout, source, said)
        return states * self.arch.width**-0.5 if self.arch.scale_output else states

    def forward(self, sources: Sequence[Ids], inputs: Sequence[Ids], dropout: float = 0) -> Tensor:
        """The decoder's state after each of its inputs, [tokens, width]."""
        return self.states(pack(sources, self.device), pack(inputs, self.device), dropout)

    def states(self, sources: Packed, inputs: Packed, dropout: float) -> Tensor:
        return self.decode(*inputs, (self.encode(sources, dropout), inputs[1]), dropout)

    @contextmanager
    def keys(self) -> Iterator[list[Tensor]]:
        """Gives a list that gains the last feed-forward block's input at each pass."""
        keys: list[Tensor] = []
        block = self.decoder.layers[-1].get_submodule("feed_forward")
        with block.register_forward_pre_hook(lambda _, inputs: keys.append(inputs[0].float())):
            yield keys

    def logits(self, states: Tensor) -> Tensor:
        if self._output_copy:
            return self._output_copy(states)
        return linear(states, self.table("output"), self.output_bias)

    def _embed(self, tokens: Tensor, role: Role) -> Tensor:
        table = self.table(role)
        if not (table.is_cpu and torch.is_grad_enabled()):
            return F.embedding(tokens, table)
        rows = F.embedding(tokens, table.detach())

        def add_gradient(gradient: Tensor) -> None:
            if table.grad is None:
                table.grad = torch.zeros_like(table)
            table.grad.index_add_(0, tokens, gradient)

        # Autograd would copy the whole table for each look-up.
        rows.requires_grad_().register_hook(add_gradient)
        return rows


def weight_names(arch: Architecture) -> list[str]:
    return list(Transformer(arch, {}).state_dict())
