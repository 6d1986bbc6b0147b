"""Sentences lie end to end, as [tokens, ...], and are padded only for attention."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

Ids = Sequence[int]


def send(values: ArrayLike, device: torch.device) -> Tensor:
    """Without waiting for a GPU to finish what it is doing."""
    return torch.from_numpy(np.asarray(values)).to(device, non_blocking=True)


class Grid:
    """Tokens that fill a [rows, length] grid, as those of a decoding step do."""

    def __init__(self, rows: int, length: int) -> None:
        self.rows, self.length = rows, length

    def pad(self, packed: Tensor, heads: int) -> Tensor:
        """[tokens, width] -> [rows, length, heads, width / heads]"""
        return packed.view(self.rows, self.length, heads, -1)

    def unpad(self, grid: Tensor) -> Tensor:
        """[rows, length, ...] -> [tokens, width]"""
        return grid.reshape(self.rows * self.length, -1)


class Layout(Grid):
    """Where the tokens of sentences of any lengths go in a grid. Empty cells repeat a token."""

    def __init__(self, filled: NDArray[np.bool_], device: torch.device) -> None:
        super().__init__(*filled.shape)
        self.full = bool(filled.all())
        self.filled = send(filled, device)  # [rows, length]
        self.cells = send(np.flatnonzero(filled), device)  # [tokens]
        self._tokens = send(np.maximum(filled.cumsum() - 1, 0), device)  # [rows * length]

    def pad(self, packed: Tensor, heads: int) -> Tensor:
        grid = packed if self.full else _Spread.apply(packed, self._tokens, self.cells)
        return super().pad(grid, heads)

    def unpad(self, grid: Tensor) -> Tensor:
        flat = super().unpad(grid)
        return flat if self.full else flat.index_select(0, self.cells)


class _Spread(torch.autograd.Function):
    """Empty cells are masked or dropped, so they have no gradient that would need adding up."""

    @staticmethod
    def forward(ctx: Any, packed: Tensor, tokens: Tensor, cells: Tensor) -> Tensor:
        ctx.cells = cells
        return packed.index_select(0, tokens)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return grad.index_select(0, ctx.cells), None, None


Packed = tuple[Tensor, Layout]


def pack(sentences: Sequence[Ids], device: torch.device) -> Packed:
    lengths = np.array([len(ids) for ids in sentences])
    tokens = np.fromiter(chain.from_iterable(sentences), np.int64)
    return send(tokens, device), Layout(np.arange(lengths.max()) < lengths[:, None], device)


def fill_batches(
    order: Iterable[int], lengths: Sequence[int], budget: int, *, padded: bool
) -> Iterator[list[int]]:
    """Groups indices, given shortest first, into batches of at most `budget` tokens."""
    batch: list[int] = []
    tokens = 0
    for index in order:
        tokens = lengths[index] * (len(batch) + 1) if padded else tokens + lengths[index]
        if batch and tokens > budget:
            yield batch
            batch, tokens = [], lengths[index]
        batch.append(index)
    if batch:
        yield batch
