"""Sentences lie end to end, as [tokens, ...], and are padded only for attention."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import torch
from torch import Tensor

Ids = Sequence[int]


class Layout:
    """Where packed tokens go in a [rows, length] grid."""

    def __init__(self, filled: Tensor) -> None:
        self.filled = filled  # [rows, length], bool
        self.rows, self.length = filled.shape
        self.cells = filled.flatten().nonzero()[:, 0]  # [tokens]
        self.full = len(self.cells) == filled.numel()

    def pad(self, packed: Tensor) -> Tensor:
        """[tokens, width] -> [rows, length, width]"""
        if not self.full:
            grid = packed.new_zeros(self.filled.numel(), packed.shape[1])
            packed = grid.index_put_((self.cells,), packed)
        return packed.view(self.rows, self.length, -1)

    def unpad(self, grid: Tensor) -> Tensor:
        """[rows, length, ...] -> [tokens, width]"""
        flat = grid.reshape(self.filled.numel(), -1)
        return flat if self.full else flat.index_select(0, self.cells)


def pack(sentences: Sequence[Ids], device: torch.device) -> tuple[Tensor, Layout]:
    lengths = torch.tensor([len(ids) for ids in sentences])
    filled = torch.arange(int(lengths.max())) < lengths[:, None]
    tokens = torch.tensor(list(chain.from_iterable(sentences)), device=device)
    return tokens, Layout(filled.to(device))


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
