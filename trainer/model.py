"""The one encoder-decoder that every checkpoint format maps onto."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainer import narrow
from trainer.architecture import Architecture, Role
from trainer.layers import Layer, Linear, Memory, Norm, Sight, empty, linear
from trainer.packing import Ids, Layout, pack
from trainer.positions import table_rows

Weights = dict[str, Tensor]


def _mask(visible: Tensor) -> Tensor:
    return torch.where(visible, 0.0, -torch.inf)


@dataclass
class Encoded:
    """Source sentences, as the decoder's layers see them."""

    mask: Tensor  # [rows, 1, 1, length]
    memories: list[Memory]

    def select(self, rows: Tensor) -> "Encoded":
        return Encoded(self.mask[rows], [memory.select(rows) for memory in self.memories])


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
        past: list[Memory] | None = None,
        step: int = 0,
    ) -> Tensor:
        """Embeddings to states, both [tokens, width]. `past` holds the `step` earlier positions."""
        arch, tables = self.arch, self.position_tables
        if arch.scale_embeddings:
            x = x * arch.width**0.5
        if arch.positions == "absolute":
            x = x + self.sinusoids[layout.cells % layout.length + step]
        keys = torch.arange(step + layout.length, device=x.device)
        distance = keys - keys[step:, None]  # [queries, keys]
        visible = distance <= 0 if self.causal else layout.filled[:, None, None]
        rows = table_rows(arch, distance, self.causal) if tables else None
        sight = Sight(layout, _mask(visible), step, rows)
        x = F.dropout(x, dropout)
        for i, layer in enumerate(self.layers):
            table = tables[i % len(tables)] if tables else None
            cross = source and (Sight(source[1], source[0].mask), source[0].memories[i])
            x = layer(x, sight, table, past and past[i], cross, dropout)
        return self.norm(x)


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

    def narrow(self, wanted: bool) -> None:
        """Makes the copies that decoding reads, or drops them before the weights change."""
        table = self.table("output")
        for matrix in [table, *(m.weight for m in self.modules() if isinstance(m, Linear))]:
            if wanted:
                narrow.prepare(matrix, is_output=matrix is table)
            else:
                narrow.drop(matrix)

    def encode(self, sources: Sequence[Ids], dropout: float = 0.0) -> Encoded:
        tokens, layout = pack(sources, self.device)
        states = self.encoder(self._embed(tokens, "source"), layout, dropout)
        layers = cast(list[Layer], self.decoder.layers)
        memories = [layer.cross.remember(states, layout) for layer in layers]
        return Encoded(_mask(layout.filled[:, None, None]), memories)

    def decode(
        self,
        tokens: Tensor,
        layout: Layout,
        source: tuple[Encoded, Layout],
        dropout: float = 0.0,
        past: list[Memory] | None = None,
        step: int = 0,
    ) -> Tensor:
        """[tokens] -> [tokens, width]. `source` lays the same tokens out by source sentence."""
        states = self.decoder(self._embed(tokens, "target"), layout, dropout, source, past, step)
        return states * self.arch.width**-0.5 if self.arch.scale_output else states

    def forward(self, sources: Sequence[Ids], inputs: Sequence[Ids], dropout: float = 0) -> Tensor:
        """The decoder's state after each of its inputs, [tokens, width]."""
        tokens, layout = pack(inputs, self.device)
        return self.decode(tokens, layout, (self.encode(sources, dropout), layout), dropout)

    @contextmanager
    def keys(self) -> Iterator[list[Tensor]]:
        """Gives a list that gains the last feed-forward block's input at each pass."""
        keys: list[Tensor] = []
        block = self.decoder.layers[-1].get_submodule("feed_forward")
        with block.register_forward_pre_hook(lambda _, inputs: keys.append(inputs[0].float())):
            yield keys

    def logits(self, states: Tensor) -> Tensor:
        return linear(states, self.table("output"), self.output_bias)

    def _embed(self, tokens: Tensor, role: Role) -> Tensor:
        table = self.table(role)
        rows = F.embedding(tokens, table.detach())

        def add_gradient(gradient: Tensor) -> None:
            if table.grad is None:
                table.grad = torch.zeros_like(table)
            table.grad.index_add_(0, tokens, gradient)

        if torch.is_grad_enabled():  # autograd would copy the whole table for each look-up
            rows.requires_grad_().register_hook(add_gradient)
        return rows


def weight_names(arch: Architecture) -> list[str]:
    return list(Transformer(arch, {}).state_dict())
