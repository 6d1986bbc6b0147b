"""The one encoder-decoder that every checkpoint format maps onto.

It has three verbs: `encode` sources, take a `step`, and `score` given targets. None of them changes
the network, so any number of threads may use one at a time.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainer.engine import sparse
from trainer.engine.architecture import Architecture, Role
from trainer.engine.cache import DecoderCache, Encoded
from trainer.engine.layers import AttentionMask, Layer, Norm, dropped, empty, linear, lowered
from trainer.engine.packing import Grid, Ids, Layout, Packed, pack
from trainer.engine.positions import table_rows

Weights = dict[str, Tensor]
MANY = 8  # sentences


def _bias(visible: Tensor) -> Tensor:
    return lowered(torch.where(visible, 0.0, -torch.inf))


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
        layout: Layout | None,
        dropout: float = 0.0,
        source: Encoded | None = None,
        cache: DecoderCache | None = None,
    ) -> tuple[Tensor, Tensor]:
        """From embeddings to the last feed-forward block's input and the states, [tokens, width].

        Whole sentences come with their `layout`, and a step's tokens with their `cache`.
        """
        arch = self.arch
        if cache is not None:
            grid = Grid(len(cache.positions), len(x) // len(cache.positions))
            keys = torch.arange(cache.room, device=x.device)
            positions = cache.positions[:, None] + keys[: grid.length]
        elif layout is not None:
            keys = torch.arange(layout.length, device=x.device)
            grid, positions = layout, keys[None]
        if arch.scale_embeddings:
            x = x * arch.width**0.5
        if arch.positions == "absolute":
            x = x + self.sinusoids[layout.cells % layout.length if layout else positions.ravel()]
        distance = keys - positions[:, :, None]  # [rows, queries, keys]
        visible = layout.filled[:, None] if layout and not self.causal else distance <= 0
        masks = self._with_positions(self._mask(grid, positions, visible), distance)
        if source is not None:  # a sentence's hypotheses are the queries of its one row
            sentences = len(source.filled)
            by_source = layout or Grid(sentences, len(x) // sentences)
            across = self._mask(by_source, positions, source.filled[:, None])
        x = dropped(x, dropout)
        for i, layer in enumerate(self.layers):
            cross = source and (across, source.layers[i])
            inputs, x = layer(x, masks[i % len(masks)], cache and cache.layers[i], cross, dropout)
        return inputs, self.norm(x)

    def _mask(self, grid: Grid, positions: Tensor, visible: Tensor) -> AttentionMask:
        """`visible` broadcasts to [rows, queries, keys]."""
        mask = AttentionMask(grid, positions, _bias(visible[:, None]))
        # A step of many sentences on a CPU is bound by reading keys, half of them padding.
        is_step = grid.length == 1 and not isinstance(grid, Layout)
        if is_step and grid.rows >= MANY and sparse.pays(visible):
            mask.visible = sparse.Pattern.of(visible.expand(-1, self.arch.heads, -1))
            mask.visible.columns = mask.visible.cells  # each row and head has keys of its own
        return mask

    def _with_positions(self, mask: AttentionMask, distance: Tensor) -> list[AttentionMask]:
        """A mask for each position table."""
        if not self.position_tables:
            return [mask]
        rows = table_rows(self.arch, distance, self.causal)
        # Not table[rows], whose gradient adds up in no fixed order.
        learned = [F.embedding(rows, table) for table in self.position_tables]
        if self.arch.positions == "relative":
            return [replace(mask, offsets=offsets) for offsets in learned]
        biases = (bias.permute(0, 3, 1, 2).contiguous() for bias in learned)  # heads come second
        return [replace(mask, bias=lowered(mask.bias + bias)) for bias in biases]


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

    def encode(self, sources: Packed, dropout: float = 0.0) -> Encoded:
        tokens, layout = sources
        states = lowered(self.encoder(self._embed(tokens, "source"), layout, dropout)[1])
        layers = cast(list[Layer], self.decoder.layers)
        return Encoded(layout.filled, [each.cross.source_cache(states, layout) for each in layers])

    def step(self, tokens: Tensor, cache: DecoderCache) -> tuple[Tensor, Tensor, Tensor]:
        """Reads `tokens`, as many for each row, and writes the cache from that row's position on.

        Gives the memory's keys and the states, both [tokens, width], and the next tokens' logits.
        The caller moves the positions on, and sees that the cache has room.
        """
        keys, states = self._decode(tokens, None, 0.0, cache.source, cache)
        return keys, states, self.logits(states).float()

    def score(self, sources: Packed, inputs: Packed, dropout: float = 0.0) -> tuple[Tensor, Tensor]:
        """The memory's keys and the states after each of the decoder's inputs, [tokens, width].

        The `logits` of all the states may not fit in memory, so the caller takes them in chunks.
        """
        return self._decode(*inputs, dropout, self.encode(sources, dropout))

    def forward(self, sources: Sequence[Ids], inputs: Sequence[Ids]) -> Tensor:
        """The states that `score` gives, from lists of ids."""
        return self.score(pack(sources, self.device), pack(inputs, self.device))[1]

    def logits(self, states: Tensor) -> Tensor:
        return linear(states, self.table("output"), self.output_bias)

    def _decode(
        self,
        tokens: Tensor,
        layout: Layout | None,
        dropout: float,
        source: Encoded,
        cache: DecoderCache | None = None,
    ) -> tuple[Tensor, Tensor]:
        keys, states = self.decoder(self._embed(tokens, "target"), layout, dropout, source, cache)
        return keys.float(), states * self.arch.width**-0.5 if self.arch.scale_output else states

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
